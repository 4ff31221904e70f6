import platform
import uuid

import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from amaze.testing import Cluster
from chaos.postgres import new_database
from tests.durable.module_server import redis_with_modules
from tests.durable.savers import OPENERS, Threads


@pytest.fixture(scope="module")
def order_cluster():
    with Cluster() as cluster:
        cluster.start_worker("tests.durable.nodes")
        yield cluster


@pytest.fixture
def cluster(order_cluster, monkeypatch):
    monkeypatch.setenv("AMAZE_BROKER_URL", order_cluster.url)
    return order_cluster


@pytest.fixture(scope="module")
def modules_url(tmp_path_factory):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("The Redis modules for tests are built for Linux on x86-64.")
    with redis_with_modules(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture(scope="session")
def threads_url(postgres_url):
    with PostgresSaver.from_conn_string(url := new_database(postgres_url)) as saver:
        saver.setup()
    return url


@pytest.fixture(params=OPENERS)
def threads(request, tmp_path):
    if "postgres" in request.param:
        return Threads(request.param, request.getfixturevalue("threads_url"))
    if "redis" in request.param:
        return Threads(request.param, request.getfixturevalue("modules_url"))
    return Threads(request.param, str(tmp_path / "threads.db"))


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}}
