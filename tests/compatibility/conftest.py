import contextlib
import uuid
from types import SimpleNamespace

import pytest

from amaze.testing import Cluster
from tests.compatibility import nodes
from tests.compatibility.versions import TODAY, Driver, install_release


@pytest.fixture(scope="session")
def versions(tmp_path_factory):
    """Each pytest-xdist process has a temporary folder, and so an installation, of its own."""
    return {"released": install_release(tmp_path_factory.mktemp("release")), "today": TODAY}


@pytest.fixture(scope="module")
def lasting_cluster(versions):
    """A broker, and a driver and a worker of each version."""
    with Cluster() as cluster, contextlib.ExitStack() as stack:
        sides = {}
        for name, version in versions.items():
            queues = nodes.queues(f"on_{name}") + nodes.queues("on_both")
            sides[name] = SimpleNamespace(
                version=version,
                graph_id=f"on_{name}",
                worker=version.start_worker(cluster, queues, concurrency=4),
                driver=stack.enter_context(Driver(version, cluster.url)),
            )
        yield cluster, sides


@pytest.fixture
def cluster(lasting_cluster, monkeypatch):
    """The lasting cluster. Workers that a test adds end with the test."""
    cluster, _ = lasting_cluster
    monkeypatch.setenv("AMAZE_BROKER_URL", cluster.url)
    logged = {worker: len(worker.log) for worker in cluster.workers}
    yield cluster
    for worker in list(cluster.workers):
        # pytest shows this only if the test failed.
        print(f"--- log of {worker.name} ---\n{worker.log[logged.get(worker, 0) :]}")
        if worker not in logged:
            worker.kill()
            cluster.workers.remove(worker)


@pytest.fixture
def sides(lasting_cluster, cluster):
    return lasting_cluster[1]


@pytest.fixture
def released(sides):
    return sides["released"]


@pytest.fixture
def today(sides):
    return sides["today"]


@pytest.fixture(params=["released driver", "today's driver"])
def pair(request, released, today):
    """The side that drives, and the other, whose worker serves."""
    return (released, today) if request.param == "released driver" else (today, released)


@pytest.fixture
def name():
    """Tells this test's signals and cache entries from those of other tests."""
    return uuid.uuid4().hex
