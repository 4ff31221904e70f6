import pytest

from amaze.local.cluster import Cluster
from tests.operating.conftest import console, rig  # noqa: F401


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMAZE_BROKER_URL", cluster.url)
        yield cluster
