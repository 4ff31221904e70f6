"""The cache and the run log keep to their bytes, and drop their oldest records to do so."""

import contextlib

import pytest
import redis

from amaze import AmazeGraph, admin, settings
from amaze.errors import ConfigurationError
from amaze.redis import clients
from amaze.runlog import writer
from amaze.testing import Cluster
from tests.records import cached_nodes
from tests.records.logged_nodes import chain, local, named, wait_for

MB = 2**20


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.start_worker(cached_nodes.__name__)
        yield cluster


@pytest.fixture
def server(cluster, monkeypatch):
    """A client of the broker, which holds no history. The driver reads its settings anew."""
    monkeypatch.setenv("AMAZE_BROKER_URL", cluster.url)
    with redis.Redis.from_url(cluster.url, decode_responses=True) as client:
        yield client
        clients.close_all()
        client.config_set("maxmemory", 0)
        client.execute_command("ACL", "SETUSER", "default", "+info")
        for word in ("run", "events", "failure", "cache:", "cache-", "sizes", "ages"):
            for key in client.keys(f"amaze:{word}*"):
                client.delete(key)


@pytest.fixture
def records(server):
    with admin.records() as records:
        yield records


def ask(*questions, node="bulky"):
    """The stamps of the answers, once the driver has written all that it has to."""
    builder = AmazeGraph(cached_nodes.State, graph_id="memo").remote_node(node)
    graph = builder.set_entry_point(node).compile()
    stamps = [graph.invoke({"question": each})["stamp"][:32] for each in questions]
    clients.close_all()
    return stamps


def bytes_of(server, *patterns):
    found = [key for pattern in patterns for key in server.keys(f"amaze:{pattern}*")]
    return sum(server.memory_usage(key, samples=0) or 0 for key in found)


def test_cache_drops_its_oldest_entries_whichever_node_made_them(server, records, monkeypatch):
    monkeypatch.setenv("AMAZE_CACHE_MB", "1")
    (small,) = ask(0, node="answer")
    stamps = ask(*range(30))

    assert MB / 2 < bytes_of(server, "cache:") <= MB
    assert records.cache.count("memo.bulky") == len(server.keys("amaze:cache:*"))
    assert ask(*range(25, 30)) == stamps[25:]
    assert ask(0) != stamps[:1]
    assert ask(0, node="answer") != [small]


def test_outcome_beyond_the_whole_budget_pushes_out_nothing(server, monkeypatch):
    monkeypatch.setenv("AMAZE_CACHE_MB", "0.04")
    small = ask(0, node="answer")
    assert len(set(ask(0, 0))) == 2
    assert ask(0, node="answer") == small


def test_cleared_entries_give_their_room_back(server, records, monkeypatch):
    monkeypatch.setenv("AMAZE_CACHE_MB", "0.5")
    small = ask(0, node="answer")
    for _ in range(3):
        ask(1, 2, 3)
        records.cache.clear("memo.bulky")
    assert ask(0, node="answer") == small


def test_values_stored_over_http_count_towards_the_cache(records, monkeypatch):
    monkeypatch.setenv("AMAZE_CACHE_MB", "0.25")
    for key in "abc":
        records.cache.put(key, key * 100_000, ttl=60)
    assert [records.cache.get(key)[0] for key in "abc"] == [False, True, True]


def test_calls_that_return_more_than_maxmemory_in_all_pass_with_default_settings(
    server, records, monkeypatch
):
    monkeypatch.setenv("AMAZE_RUN_LOG", "state")
    server.config_set("maxmemory", 16 * MB)
    graph = AmazeGraph(cached_nodes.State, graph_id="memo").remote_node("bulky")
    graph = graph.set_entry_point("bulky").compile()
    for number in range(400):
        last = graph.invoke({"question": number}, named(str(number)))
        if number % 10 == 0:
            # Stands for the half seconds that would pass at the usual sizes.
            clients.close_all()

    assert graph.invoke({"question": 399}) == last
    wait_for(lambda: records.runs.get("399"))
    assert records.runs.get("0") is None
    assert bytes_of(server, "cache:", "run", "events") <= 8 * MB


def test_stores_make_way_for_other_data_in_redis(server):
    server.config_set("maxmemory", 32 * MB)
    ask(*range(70))
    before = bytes_of(server, "cache:")
    for number in range(320):
        server.set(f"amaze:cache-other:{number}", bytes(60_000), ex=60)
    ask("one more")
    assert bytes_of(server, "cache:") < 4 * MB < before


def test_server_that_hides_its_memory_gets_a_small_cache(server):
    server.execute_command("ACL", "SETUSER", "default", "-info")
    server.acl_log_reset()
    ask(*range(120))
    assert 4 * MB < bytes_of(server, "cache:") <= 8 * MB
    assert not server.acl_log()


def test_run_log_drops_its_oldest_runs_with_all_their_traces(server, records, monkeypatch):
    monkeypatch.setenv("AMAZE_RUN_LOG_MB", "0.1")
    graph = chain(None, local)
    for number in range(100):
        graph.invoke({}, named(f"{number:02}", thread=str(number)))
        if number % 10 == 9:
            clients.close_all()

    kept = [run.run_id for run in records.runs.page(100)[0]]
    assert kept == [f"{number:02}" for number in range(99, 99 - len(kept), -1)]
    assert 0.03 * MB < bytes_of(server, "run", "events") <= 0.1 * MB
    assert records.runs.counts()["done"] == len(kept)
    assert (
        len(server.keys("amaze:events:*")) == len(server.keys("amaze:runs:thread:*")) == len(kept)
    )


def test_long_run_loses_its_own_oldest_events_and_spares_other_runs(server, records, monkeypatch):
    monkeypatch.setenv("AMAZE_RUN_LOG_MB", "0.2")
    records.runs.append("short", {"event": "run-start"})
    for number in range(60):
        records.runs.append("long", {"event": str(number), "error": "x" * 10_000})

    numbers = [int(event["event"]) for event in records.runs.events("long")]
    assert numbers == list(range(60))[-len(numbers) :]
    assert 5 < len(numbers) <= 10
    assert records.runs.get("short")


def test_run_keeps_no_more_events_than_its_cap(records, monkeypatch):
    retention = settings.run_log_retention() | {"max_events": 3}
    monkeypatch.setattr(settings, "run_log_retention", lambda: retention)
    for name in "abcde":
        records.runs.append("run", {"event": name})
    assert [event["event"] for event in records.runs.events("run")] == list("cde")


def test_failures_count_towards_the_run_log(server, records, monkeypatch):
    def fail(state):
        raise ValueError("x" * 10_000)

    monkeypatch.setenv("AMAZE_RUN_LOG_MB", "0.2")
    for number in range(30):
        with contextlib.suppress(ValueError):
            chain(None, (f"node{number}", fail)).invoke({})
        clients.close_all()
    assert bytes_of(server, "run", "events", "failure") <= 0.2 * MB
    assert records.failures.latest(1)[0].node_name == "node29"
    assert records.failures.count() == len(server.keys("amaze:failure:*"))


def test_backlog_keeps_the_latest_events_that_fit(amaze_cluster, monkeypatch, caplog):
    monkeypatch.setattr(writer, "BACKLOG_BYTES", MB)
    monkeypatch.setenv("AMAZE_RUN_LOG", "state")
    amaze_cluster.stop_broker()
    graph = chain(None, local)
    for number in range(100):
        graph.invoke({"text": "x" * 30_000}, named(str(number)))
    amaze_cluster.start_broker()

    with admin.records() as records:
        wait_for(lambda: len(records.runs.events("99")) == 4)
        assert 25 < records.runs.counts()["done"] <= 35
    assert caplog.text.count("run log could not be written") == 1


@pytest.mark.parametrize("name", ["AMAZE_CACHE_MB", "AMAZE_RUN_LOG_MB"])
def test_malformed_budget_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "lots")
    with pytest.raises(ConfigurationError, match=name):
        settings.check()
