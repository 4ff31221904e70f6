import contextlib

import httpx
import pytest
from langgraph_sdk import get_sync_client

from amaze.testing import Cluster
from conformance.server.subject import Server

GRAPHS = "tests.server.graphs"


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def server(cluster):
    """A server, and a worker for its graphs."""
    server = Server(cluster, GRAPHS)
    try:
        cluster.start_worker(GRAPHS, cwd=cluster.directory)
        yield server.ready()
        assert "Traceback" not in server.log
    finally:
        server.kill()


@pytest.fixture
def another(cluster, server):
    """Starts one more server on the same broker and checkpoints."""
    with contextlib.ExitStack() as started:

        def start(**env):
            process = Server(cluster, GRAPHS, env=env)
            started.callback(process.kill)
            return process.ready()

        yield start


@pytest.fixture(scope="module")
def client(server):
    with get_sync_client(url=server.url, api_key=None, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def gate(tmp_path):
    """A graph that is given this file waits until the file is gone."""
    (gate := tmp_path / "gate").touch()
    yield gate
    gate.unlink(missing_ok=True)
