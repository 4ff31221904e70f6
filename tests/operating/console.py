"""An operator's terminal, beside a rig."""

import contextlib
import secrets
import sys

from celery import Celery

from amaze import admin
from amaze.local.process import Process
from tests.faults.journal import PATIENCE

POOLS = ["asyncio", "prefork", "threads", "solo"]
WORKER = ("worker", "-I", "tests.operating.nodes")


class Console(contextlib.ExitStack):
    def __init__(self, cluster):
        super().__init__()
        self.cluster = cluster
        self._app = self.enter_context(Celery(broker=cluster.url, set_as_current=False))

    def run(self, module, *arguments, **env):
        process = Process(
            module,
            [sys.executable, "-m", module, *map(str, arguments)],
            log_file=self.cluster.directory / f"{secrets.token_hex(4)}.log",
            env=self.cluster._worker_environment() | env,
        )
        self.callback(lambda: (process.kill(), print(process.log)))
        return process

    def celery(self, *arguments, **env):
        return self.run("celery", "-A", "amaze.worker", *arguments, **env)

    def worker(self, *flags, pool="asyncio", **env):
        chosen = () if pool == "asyncio" else ("-P", pool)
        return self.ready(self.celery(*WORKER, *chosen, *flags, **env))

    def ready(self, worker):
        worker.name = worker.wait_until_ready(lambda: self.status(worker), PATIENCE).name
        return worker

    def status(self, worker, node=None):
        nodes = [each for each in admin.nodes(self.cluster.url) if node in (None, each.node_name)]
        return next((w for each in nodes for w in each.workers if w.pid == worker.pid), None)

    def ask(self, worker, command, **arguments):
        (reply,) = self._app.control.broadcast(
            command, arguments, destination=[worker.name], reply=True, timeout=PATIENCE
        )
        return reply[worker.name]

    def tell(self, worker, command):
        self._app.control.broadcast(command, destination=[worker.name])
