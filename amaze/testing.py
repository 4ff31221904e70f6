"""Test graphs on real workers. Put `pytest_plugins = ["amaze.testing"]` in your conftest.py."""

from collections.abc import Iterator
from importlib.util import find_spec

from amaze.local.cluster import Cluster, Worker
from amaze.local.process import StartupError

__all__ = ["Cluster", "StartupError", "Worker"]

# `Cluster` also serves scripts, which may not have pytest.
if find_spec("pytest"):
    import pytest

    @pytest.fixture
    def amaze_cluster(monkeypatch: pytest.MonkeyPatch) -> Iterator[Cluster]:
        """A private broker that the test's graphs use. Add workers with `start_worker`."""
        with Cluster() as cluster:
            monkeypatch.setenv("AMAZE_BROKER_URL", cluster.url)
            yield cluster
            # pytest shows this only if the test failed.
            for worker in cluster.workers:
                print(f"--- log of {worker.name} ---\n{worker.log}")

    __all__ += ["amaze_cluster"]
