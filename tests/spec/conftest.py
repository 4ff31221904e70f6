import os
from unittest import mock

import pytest

from amaze.spec.runtime.embeddings import embeddings
from tests.spec.stand_in import StandIn
from tests.spec.workspace import Workspace

OUTSIDE = ("OPENAI", "ANTHROPIC", "GROQ", "OLLAMA", "LANGSMITH", "LANGCHAIN", "QDRANT", "REDIS")
OUTSIDE += ("POSTGRES",)


@pytest.fixture(scope="module")
def no_real_provider():
    with mock.patch.dict(os.environ, FASTMCP_CHECK_FOR_UPDATES="off"):
        for name in [name for name in os.environ if name.startswith(OUTSIDE)]:
            del os.environ[name]
        yield


@pytest.fixture(autouse=True)
def own_environment(no_real_provider):
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path.resolve() / "project").entered() as space:
        yield space


@pytest.fixture
def api(own_environment):
    """A local stand-in that every provider's client is pointed at."""
    with StandIn() as stand_in:
        os.environ.update(stand_in.environment)
        yield stand_in
    # These clients remember the address.
    embeddings.cache_clear()
