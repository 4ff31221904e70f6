"""A broker and workers, each behind its own proxy, and the faults that strike them in turn."""

import contextlib
import math
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from amaze.local.cluster import Cluster, Worker
from chaos import ledger
from chaos.proxy import Proxy

WORKERS = 3
WORKER_TIMEOUT = 5


class Blow(NamedTuple):
    """A fault that may cost a worker its calls. No other fault excuses a repeat."""

    kind: str
    worker: str
    began: float
    ended: float


class Faults(contextlib.ExitStack):
    def __init__(self, cluster: Cluster, seed: int) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.blows: list[Blow] = []
        self.drivers_network = self.enter_context(Proxy(cluster.url))
        self._cluster = cluster
        self._random = random.Random(seed)
        self._networks = [self.enter_context(Proxy(cluster.url)) for _ in range(WORKERS)]
        with ThreadPoolExecutor() as threads:
            self.workers = list(threads.map(self._start_worker, range(WORKERS)))

    def strike_round(self, deadline: float) -> None:
        """Each fault once, in the seed's order."""
        faults = [self.kill, self.freeze, self.partition, self.restart, self.restart_redis]
        faults += [self.cut_worker, self.cut_driver]
        self._random.shuffle(faults)
        for fault in faults:
            if time.monotonic() < deadline:
                time.sleep(self._random.uniform(0.8, 1.4))
                fault(self._random.randrange(WORKERS))
                self.counts[fault.__name__.replace("_", " ")] += 1

    def kill(self, place: int) -> None:
        self.blows.append(Blow("kill", self.workers[place].name, time.time(), math.inf))
        self.workers[place].kill()
        self.workers[place] = self._start_worker(place)

    def freeze(self, place: int) -> None:
        worker, began = self.workers[place], time.time()
        worker.send_signal(signal.SIGSTOP)
        time.sleep(WORKER_TIMEOUT + 1)
        worker.send_signal(signal.SIGCONT)
        self.blows.append(Blow("freeze", worker.name, began, time.time()))

    def partition(self, place: int) -> None:
        began = time.time()
        with self._networks[place].down():
            time.sleep(2.5)
        self.blows.append(Blow("partition", self.workers[place].name, began, time.time()))

    def restart(self, place: int) -> None:
        self.workers[place].stop()
        self.workers[place] = self._start_worker(place)

    def restart_redis(self, _: int) -> None:
        self._cluster.stop_broker()
        self._cluster.start_broker()

    def cut_worker(self, place: int) -> None:
        with self._networks[place].losing_replies():
            time.sleep(0.1)

    def cut_driver(self, _: int) -> None:
        with self.drivers_network.losing_replies():
            time.sleep(0.1)

    def _start_worker(self, place: int) -> Worker:
        environment = {
            "AMAZE_BROKER_URL": self._networks[place].url,
            "AMAZE_WORKER_TIMEOUT": str(WORKER_TIMEOUT),
            ledger.VARIABLE: str(self._cluster.directory),
        }
        return self._cluster.start_worker("chaos.nodes", env=environment)
