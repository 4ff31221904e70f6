"""Starts a worker that is not AmazeGraph's."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amaze.local.cluster import Cluster
from amaze.local.process import Process
from benchmarks.contenders.contender import TIMEOUT
from benchmarks.workers import READY


@contextmanager
def running_worker(module: str, cluster: Cluster, *arguments: str) -> Iterator[None]:
    """Run `module` with the broker's URL as its first argument, and enter once it is ready."""
    worker = Process(
        module,
        [sys.executable, "-u", "-m", module, cluster.url, *arguments],
        log_file=cluster.directory / "worker.log",
        cwd=Path(__file__).parents[2],
    )
    try:
        worker.wait_until_ready(lambda: READY in worker.log or None, TIMEOUT)
        yield
    finally:
        worker.kill()
