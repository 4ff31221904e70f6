import pytest

from amaze.local.cluster import Cluster
from tests.faults.rig import Rig


def _rig_for(cluster, directory):
    with Rig(cluster, directory) as rig:
        yield rig
    # pytest shows this only if the test failed.
    for worker in cluster.workers:
        lines = [line for line in worker.log.splitlines() if ".> " not in line]
        print(f"--- log of {worker.name} ---", *lines[-40:], sep="\n")


@pytest.fixture
def rig(tmp_path):
    """A broker of the test's own, with no worker yet."""
    with Cluster() as cluster:
        yield from _rig_for(cluster, tmp_path)


@pytest.fixture(scope="module")
def lasting_cluster(tmp_path_factory):
    with Cluster() as cluster:
        with Rig(cluster, tmp_path_factory.mktemp("rig")) as rig:
            rig.worker(concurrency=4)
        yield cluster


@pytest.fixture
def served(lasting_cluster, tmp_path):
    """A broker and a worker with four slots, for tests that leave both in working order."""
    for rig in _rig_for(lasting_cluster, tmp_path):
        yield rig
        rig.journal.open()
        try:
            rig.wait_until_tidy()
        except AssertionError:
            rig.redis.flushall()
            raise
