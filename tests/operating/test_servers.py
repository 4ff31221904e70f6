"""Servers that cannot be a broker, and servers at one of their limits, are named as such."""

import contextlib
import os

import pytest
import redis

from amaze import BrokerUnavailable, admin
from amaze.redis import address, clients, connection, membership
from tests.acceptance.command import free_port
from tests.access.servers import Server
from tests.faults.nodes import graph_of
from tests.operating.console import WORKER


@pytest.fixture
def serve(tmp_path):
    with contextlib.ExitStack() as stack:

        def serve(*lines, db=0, **options):
            server = Server(tmp_path, *lines, **options)
            stack.callback(server.kill)
            url = f"redis://127.0.0.1:{server.port}/{db}"
            stack.callback(clients.close_if_idle, url)
            return url

        yield serve


def cluster_mode():
    return "cluster-enabled yes", f"cluster-port {free_port()}"


def check_refused(url, console, problem):
    worker = console.celery(*WORKER, AMAZE_BROKER_URL=url)
    with pytest.raises(BrokerUnavailable, match=problem):
        graph_of("quick", broker_url=url).invoke({})
    assert worker.wait(60) == 1
    (line,) = worker.log.splitlines()
    assert problem in line


def test_server_in_cluster_mode_is_refused_by_name(serve, console):
    check_refused(serve(*cluster_mode()), console, "it is in cluster mode")


def test_cluster_mode_is_named_where_it_refuses_the_database(serve):
    with pytest.raises(BrokerUnavailable, match="cannot use cluster mode"):
        membership.check_broker(address.parse(serve(*cluster_mode(), db=1)))


def test_replica_is_refused_by_name(serve, console):
    primary = address.parse(serve()).hosts[0]
    check_refused(serve("replicaof {} {}".format(*primary)), console, "it is a replica")


def test_sentinel_behind_a_plain_url_is_refused_by_name(serve):
    with pytest.raises(BrokerUnavailable, match=r"it is a sentinel.*sentinel://"):
        membership.check_broker(address.parse(serve(sentinel=True)))


def test_server_whose_info_leaves_out_maxmemory_is_accepted(serve, monkeypatch, caplog):
    """No server that we can start here does that, so its reply is thinned."""
    where, info = address.parse(serve("maxmemory-policy allkeys-lru")), redis.Redis.info
    for hidden in ({"maxmemory", "maxmemory_policy"}, {"maxmemory"}):

        def thinned(*args, hidden=hidden):
            return {name: value for name, value in info(*args).items() if name not in hidden}

        monkeypatch.setattr(redis.Redis, "info", thinned)
        membership.check_broker(where)

    assert caplog.text.count("evicts keys") == 1


def test_server_with_no_room_for_a_client_names_maxclients(serve):
    url = serve()
    with redis.Redis.from_url(url, single_connection_client=True) as occupant:
        occupant.config_set("maxclients", 1)

        for use in (lambda: admin.nodes(url), lambda: graph_of("quick", broker_url=url).invoke({})):
            with pytest.raises(BrokerUnavailable, match="Raise its maxclients"):
                use()
        assert connection.find_outage(address.parse(url)), "A worker would wait for room."


def test_value_past_the_servers_bulk_limit_names_that_limit(console, rig):
    rig.redis.config_set("proto-max-bulk-len", "1mb")
    console.worker()
    size = 2**20 + 1

    for node, cargo in (("echo", os.urandom(size)), ("inflates", size)):
        rig.journal.open()
        with pytest.raises(BrokerUnavailable, match="proto-max-bulk-len"):
            rig.start(node, job={"cargo": cargo}).result()
