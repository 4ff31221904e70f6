"""Today's code opens what the release stored."""

import dataclasses
import json

import pytest
import redis
from langgraph.cache.sqlite import SqliteCache
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import CachePolicy

from amaze import admin, errors
from amaze.testing import Cluster
from tests.compatibility import goldens, nodes, scenarios, signals
from tests.compatibility.crashes import crash, resume_saved, state_of
from tests.compatibility.scenarios import THREAD, invoke
from tests.compatibility.versions import TODAY, Driver


def test_queued_call_runs_after_all_released_processes_have_gone(
    cluster, released, today, name, tmp_path
):
    path, queues = tmp_path / "threads", nodes.queues("on_spare", nodes.gated)
    crash(released.version, cluster, "on_spare", path, name, once="queued")
    assert [node.depth for node in admin.nodes() if node.queue in queues] == [1]

    worker = TODAY.start_worker(cluster, queues)
    started = signals.receive(f"{name} started")
    signals.send(f"{name} go 1")

    assert started["worker"] == worker.name
    assert today.driver.run(resume_saved, "on_spare", path, name) == (started, [started])


def celery_result(call_id):
    from amaze.worker import app

    result = app.AsyncResult(call_id)
    return result.status, result.result


def test_result_is_read_by_celery_and_adopted(cluster, released, today, name, tmp_path):
    on, path = released.graph_id, tmp_path / "threads"
    call_id = crash(released.version, cluster, on, path, name, once="running", store=False)
    started = signals.receive(f"{name} started")
    signals.send(f"{name} go 1")
    signals.until(lambda: state_of(call_id) == "done")

    with Driver(TODAY, cluster.url) as driver:
        assert driver.run(celery_result, call_id) == ("SUCCESS", "value")
    assert today.driver.run(resume_saved, on, path, name) == (started, [])


def as_released(reading, expected):
    """Today's reading, without the fields that the release did not have."""
    if isinstance(reading, dict) and isinstance(expected, dict):
        return {key: as_released(reading[key], expected[key]) for key in reading if key in expected}
    if isinstance(reading, list) and isinstance(expected, list) and len(reading) == len(expected):
        return list(map(as_released, reading, expected))
    return reading


def test_run_log_reads_as_it_does_in_the_release(released, today, name):
    released.driver.run(scenarios.leave_records, released.graph_id, name)

    expected = released.driver.run(scenarios.read_records, released.graph_id, name)
    reading = today.driver.run(scenarios.read_records, released.graph_id, name)

    assert (len(expected["runs"]), len(expected["failures"])) == (6, 1)
    assert as_released(reading, expected) == expected


def test_run_of_a_dead_released_driver_is_among_the_failures(cluster, released, name, tmp_path):
    crash(released.version, cluster, released.graph_id, tmp_path / "threads", name, once="running")
    signals.send(f"{name} go 1")

    with admin.records() as records:
        (run,) = signals.until(lambda: records.runs.page(1, thread=name, status="failed")[0])
        (cause,) = (each for each in records.failures.latest(100) if each.run_id == run.run_id)

    assert (cause.graph_id, cause.node_name) == (released.graph_id, None)
    assert cause.error == "The driver died, or exited, before the run ended."


def test_cache_entry_answers_a_driver_of_the_other_version(pair, name):
    writing, reading = pair
    call = (invoke, writing.graph_id, nodes.draw_cached, name)
    drawn = writing.driver.run(*call)
    with admin.records() as records:
        queue = f"{writing.graph_id}.draw_cached"
        signals.until(
            lambda: {"value": drawn} in [e.preview for e in records.cache.latest(queue, 99)]
        )

    assert reading.driver.run(*call) == drawn


@pytest.fixture(scope="module")
def golden_driver():
    """Today's driver, on a broker that holds the golden records and has no worker."""
    with Cluster() as cluster, Driver(TODAY, cluster.url) as driver:
        with redis.Redis.from_url(cluster.url) as client:
            goldens.restore_records(client)
        yield driver


def test_golden_records_read_as_they_did_in_the_release_and_answer_a_call(golden_driver):
    expected = goldens.reading()
    reading = golden_driver.run(scenarios.read_records, "on_released", "golden")
    assert as_released(reading, expected) == expected

    (entry,) = expected["cache_entries"]
    drawn = golden_driver.run(invoke, "on_released", nodes.draw_cached, "golden")
    assert {"value": drawn} == entry["preview"]


def run_versioned(on, path, state_version, given):
    """Run up to the pause before `read_call`, or on from there."""
    builder = nodes.chain(on, nodes.note_call, nodes.read_call, state_version=state_version)
    with SqliteSaver.from_conn_string(path) as saver:
        graph = builder.compile(saver, interrupt_before=["read_call"])
        try:
            value = graph.invoke(given, THREAD)["value"]
        except errors.StateVersionMismatch as error:
            return error.thread_version, error.graph_version
    return dataclasses.asdict(value) if given else value


def test_sqlite_thread_keeps_its_state_version_and_its_call_info(released, today, tmp_path):
    path = tmp_path / "threads"
    call = released.driver.run(run_versioned, released.graph_id, path, 3, {"value": None})

    assert today.driver.run(run_versioned, today.graph_id, path, 4, None) == (3, 4)
    resumed = today.driver.run(run_versioned, today.graph_id, path, 3, None)
    assert as_released(resumed, call) == call


def draw_with_cache_policy(on, path):
    builder = nodes.chain(on, nodes.draw, cache_policy=CachePolicy())
    return builder.compile(cache=SqliteCache(path=str(path))).invoke({"value": 1})["value"]


def test_langgraphs_sqlite_cache_still_answers_for_a_remote_node(released, today, tmp_path):
    call = (draw_with_cache_policy, released.graph_id, tmp_path / "cache")
    assert released.driver.run(*call) == today.driver.run(*call)


SPEC = """
graph:
  source_dir: shop
  state_fields: {messages: "list[BaseMessage]", served_by: str}
  memory: {type: sqlite}
nodes:
  serve: {remote: {cache_ttl: 60, timeout: 30, max_concurrency: 2, rate_limit: 100/s}}
"""
NODE = """
import amaze

def serve(state):
    return {"messages": ["Welcome"], "served_by": amaze.__file__}
"""


def test_project_compiled_by_the_release_runs_and_compiles_again(cluster, released, tmp_path):
    (tmp_path / "agent.yaml").write_text(SPEC)
    released.version.python("-m", "amaze", "compile", "agent.yaml", cwd=tmp_path)
    (tmp_path / "shop/graphs/nodes/serve.py").write_text(NODE)

    TODAY.start_worker(cluster, ["shop.serve"], "shop.handlers", cwd=tmp_path)
    state = json.loads(TODAY.python("shop/main.py", "--json", "Hello", cwd=tmp_path))

    assert [message["content"] for message in state["messages"]] == ["Hello", "Welcome"]
    assert state["served_by"] == str(TODAY.root / "amaze/__init__.py")
    # This fails if today's compiler takes a generated file for one that a user has edited.
    TODAY.python("-m", "amaze", "compile", "agent.yaml", cwd=tmp_path)
