import subprocess
from types import SimpleNamespace

import pytest
import redis

from amaze.local import process
from amaze.local.cluster import Cluster
from amaze.redis import clients
from chaos import postgres
from tests import forked

pytest_plugins = ["amaze.testing"]


def keys_without_expiry(url):
    """kombu's bindings for Celery's control commands are not ours, and are few."""
    with redis.Redis.from_url(url, retry=None) as client:
        keys = [key for key in client.scan_iter(count=1000) if b"_kombu." not in key]
        return [key for key in keys if client.ttl(key) == -1]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A hook and no fixture, as it must come before the fixtures of any scope."""
    as_users_do = item.path.parent.name in ("acceptance", "compose", "docs")
    quick = SimpleNamespace(**vars(subprocess) | {"Popen": forked.popen})
    process.subprocess = subprocess if as_users_do else quick


@pytest.fixture(scope="session", autouse=True)
def clusters_end_clean():
    """As each cluster closes, drop this process's link to it and check that no key would stay."""
    close = Cluster.close

    def checked_close(cluster):
        clients.close_if_idle(cluster.url)
        try:
            leaked = keys_without_expiry(cluster.url) if cluster._broker else []
        except redis.ConnectionError:
            leaked = []
        finally:
            close(cluster)
        assert not leaked

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "close", checked_close)
        yield


@pytest.fixture(scope="session")
def postgres_url():
    with postgres.postgres() as url:
        yield url


@pytest.fixture
def fresh_postgres(postgres_url):
    return postgres.new_database(postgres_url)
