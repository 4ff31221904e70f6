"""Each test module has a worker that imports it, and compares its targets with their proxies."""

from pathlib import Path

import pytest

from amaze.testing import Cluster
from tests.agents.harness import Plain, Proxies
from tests.parity import marks
from tests.parity.outline import outline

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster() as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMAZE_BROKER_URL", cluster.url)
        patch.setenv(marks.DIRECTORY_VARIABLE, str(tmp_path_factory.mktemp("marks")))
        yield cluster


@pytest.fixture(scope="module")
def worker(cluster, request):
    module = f"tests.agents.{request.path.stem}"
    return cluster.start_worker("tests.parity.witness", module, cwd=ROOT)


@pytest.fixture(autouse=True)
def fresh_marks(cluster):
    marks.clear()


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def asynchronous(request):
    return request.param


@pytest.fixture
def remote_side(worker, asynchronous):
    return Proxies(asynchronous=asynchronous)


@pytest.fixture
def sides(worker, asynchronous, monkeypatch):
    """For `for side in sides:`, which runs the targets, their workers and then AMAZE_LOCAL."""

    def each():
        plain = Plain(asynchronous=asynchronous)
        yield plain
        for local in ("0", "1"):
            print(f"Running the proxies with AMAZE_LOCAL={local}")  # pytest shows this on failure.
            marks.clear()
            monkeypatch.setenv("AMAZE_LOCAL", local)
            side = Proxies(asynchronous=asynchronous)
            yield side
            assert bool(marks.count("calls on the worker")) == (local == "0")
            assert outline(side.results) == outline(plain.results)

    return each()
