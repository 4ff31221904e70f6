"""Starts `amaze serve` beside a cluster, for the checks, the tests and the benchmark."""

import os
import sys
from collections.abc import Mapping

from amaze.local.cluster import Cluster, _free_port
from amaze.local.process import Process


class Server(Process):
    """Serves the graphs of one module, from the cluster's directory."""

    def __init__(self, cluster: Cluster, module: str, env: Mapping[str, str] = {}) -> None:
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(
            "amaze serve",
            [sys.executable, "-P", "-m", "amaze", "serve", f"--port={self.port}", "-I", module],
            log_file=cluster.directory / f"server-{self.port}.log",
            env={
                **{key: value for key, value in os.environ.items() if "AMAZE_SERVER" not in key},
                "AMAZE_BROKER_URL": cluster.url,
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                **env,
            },
            cwd=cluster.directory,
        )

    def ready(self) -> "Server":
        self.wait_until_ready(lambda: f"{self.url}\n" in self.log or None, 120)
        return self
