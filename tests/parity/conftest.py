"""A broker and a worker for each test module, and the sides that tests compare."""

from pathlib import Path

import pytest

from amaze.testing import Cluster
from tests.parity import marks
from tests.parity.harness import ByHandler, ByName, Local
from tests.parity.outline import outline

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def worker_options(tmp_path_factory):
    """What `start_worker` needs to import test modules and share marks with the tests."""
    directory = str(tmp_path_factory.mktemp("marks"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(marks.DIRECTORY_VARIABLE, directory)
        yield {"cwd": ROOT, "env": {marks.DIRECTORY_VARIABLE: directory}}


@pytest.fixture(autouse=True)
def fresh_marks(worker_options):
    marks.clear()


@pytest.fixture(scope="module")
def shared_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared_worker(shared_cluster, worker_options, request):
    module = f"tests.parity.{request.path.stem}"
    return shared_cluster.start_worker("tests.parity.witness", module, **worker_options)


@pytest.fixture
def broker_url(shared_cluster, shared_worker):
    return shared_cluster.url


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def asynchronous(request):
    return request.param


@pytest.fixture
def sides(broker_url, asynchronous):
    """For `for side in sides:`, whose body runs on plain LangGraph, then on the worker."""
    return compared(broker_url, asynchronous)


@pytest.fixture
def async_sides(broker_url):
    """The same, for what LangGraph offers only to async callers."""
    return compared(broker_url, asynchronous=True)


@pytest.fixture
def sync_sides(broker_url):
    return compared(broker_url, asynchronous=False)


@pytest.fixture
def remote(broker_url, asynchronous):
    """One remote side, for behaviour that plain LangGraph doesn't have."""
    return ByName(broker_url, asynchronous=asynchronous)


def compared(broker_url, asynchronous):
    local = Local(asynchronous=asynchronous)
    yield local
    for kind in (ByHandler, ByName):
        print(f"Running the {kind.__name__} side")  # pytest shows this when the test fails.
        marks.clear()
        side = kind(broker_url, asynchronous=asynchronous)
        yield side
        assert marks.count("calls on the worker"), "no call reached the worker"
        assert outline(side.results) == outline(local.results)
