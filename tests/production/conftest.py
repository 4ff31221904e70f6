import pytest

from amaze.local.cluster import Cluster
from tests.faults.rig import Rig
from tests.operating.console import Console


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMAZE_BROKER_URL", cluster.url)
        yield cluster


@pytest.fixture
def rig(cluster, tmp_path):
    with Rig(cluster, tmp_path) as rig:
        yield rig


@pytest.fixture
def console(cluster):
    with Console(cluster) as console:
        yield console
