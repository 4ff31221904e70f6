import asyncio
import os
import subprocess
import sys

import pytest
import redis
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import Command

from amaze import AmazeGraph
from amaze.errors import PayloadTooLarge
from amaze.testing import Cluster
from tests.records.cached_nodes import State, stamp
from tests.unit.specimens import doubled

NODES = "tests.records.cached_nodes"


@pytest.fixture(scope="module")
def url():
    with Cluster() as cluster:
        cluster.start_worker(NODES)
        yield cluster.url


def graph_of(url, node, state=State, checkpointer=None):
    builder = AmazeGraph(state, graph_id="memo", broker_url=url).remote_node(node, worker_wait=0)
    return builder.set_entry_point(node).compile(checkpointer)


def thread(name, **configurable):
    return {"configurable": {"thread_id": name, **configurable}}


def test_repeated_call_is_answered_from_the_cache_sync_and_async(url):
    graph, state = graph_of(url, "answer"), {"question": stamp()}
    first = graph.invoke(state)
    assert graph.invoke(state) == asyncio.run(graph.ainvoke(state)) == first
    assert graph.invoke({"question": stamp()})["stamp"] != first["stamp"]


def test_node_without_cache_ttl_runs_each_time(url):
    graph = graph_of(url, "uncached")
    assert graph.invoke({"question": 1}) != graph.invoke({"question": 1})


def test_ids_of_the_run_the_trace_and_the_thread_are_no_part_of_the_question(url):
    graph, question = graph_of(url, "answer", checkpointer=InMemorySaver()), stamp()
    first, second = (
        graph.invoke({"question": question, "run_id": name, "trace_id": name}, thread(name))
        for name in "ab"
    )
    assert first["stamp"] == second["stamp"]


def test_hit_does_not_bring_the_ids_of_the_run_that_made_the_entry(url):
    graph, question = graph_of(url, "echo"), stamp()
    first, second = (
        graph.invoke({"question": question, "run_id": name, "trace_id": name}) for name in "ab"
    )
    assert second == first | {"run_id": "b", "trace_id": "b"}


def test_tenants_never_share_an_entry(url):
    graph, state = graph_of(url, "answer"), {"question": stamp()}
    answers = [
        graph.invoke(state, {"configurable": configurable}, context=context)["stamp"]
        for configurable, context in [
            ({}, None),
            ({"tenant": "a"}, None),
            ({"tenant": "b"}, None),
            ({}, {"tenant": "a"}),
            ({}, {"tenant": "b"}),
            ({"__amaze_runtime_context__": {"tenant": "a"}}, None),
        ]
    ]
    assert len(set(answers)) == len(answers)


def test_values_that_differ_only_in_type_are_different_questions(url):
    graph = graph_of(url, "answer")
    questions = [1, 1.0, True, "1", b"1", [1], (1,), {1}]
    assert len({graph.invoke({"question": each})["stamp"] for each in questions}) == len(questions)


@pytest.mark.slow
def test_equal_question_hits_from_another_process_whatever_its_order_of_sets(url):
    program = (
        "from tests.records.test_cache import graph_of; "
        f"print(graph_of({url!r}, 'answer').invoke({{'question': set('abcdefg')}})['stamp'])"
    )
    answers = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | seed)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    }
    assert len(answers) == 1


def test_generated_message_ids_are_no_part_of_the_question(url):
    graph, text = graph_of(url, "chat", MessagesState), stamp()
    first, second = (graph.invoke({"messages": [("user", text)]})["messages"] for _ in "ab")
    assert first[0].id != second[0].id
    assert first[1].content == second[1].content


def test_answer_that_names_a_message_of_its_thread_is_not_given_to_another(url):
    graph = graph_of(url, "forget", MessagesState)
    for _ in "ab":
        assert graph.invoke({"messages": [("user", "hello")]}) == {"messages": []}


def test_config_value_that_cannot_cross_is_no_part_of_the_question(url):
    graph, state = graph_of(url, "answer"), {"question": stamp()}
    cycle = {}
    cycle["self"] = cycle
    configs = [{"configurable": {"live": live}} for live in (object(), object(), cycle)]
    assert len({graph.invoke(state, config)["stamp"] for config in configs}) == 1


def test_question_that_holds_one_document_many_times_is_cached(url):
    graph, document = graph_of(url, "answer"), stamp() * 30_000
    assert len({graph.invoke({"question": [document] * 10_000})["stamp"] for _ in "ab"}) == 1


def test_oversized_question_is_refused_with_the_cache_and_the_state_log_on(url, monkeypatch):
    monkeypatch.setenv("AMAZE_RUN_LOG", "state")
    with pytest.raises(PayloadTooLarge):
        graph_of(url, "answer").invoke({"question": doubled(lambda v: [v, v])})


def test_error_is_not_cached(url):
    graph = graph_of(url, "fail")
    errors = [graph.batch([{"question": 1}], return_exceptions=True)[0] for _ in "ab"]
    assert [type(error) for error in errors] == [ValueError, ValueError]
    assert errors[0].args != errors[1].args


def test_interrupted_and_resumed_calls_are_not_cached(url):
    graph = graph_of(url, "ask", checkpointer=InMemorySaver())
    for name in "ab":
        assert "__interrupt__" in graph.invoke({"question": 1}, thread(name))
        assert graph.invoke(Command(resume=name), thread(name))["stamp"] == name


def test_entry_expires(url):
    graph = graph_of(url, "fleeting")
    first = graph.invoke({"question": 1})
    assert any(graph.invoke({"question": 1}) != first for _ in range(5000))


def test_damaged_entry_is_as_good_as_none(url):
    graph, state = graph_of(url, "answer"), {"question": stamp()}
    first = graph.invoke(state)
    assert graph.invoke(state) == first
    with redis.Redis.from_url(url) as client:
        for name in client.zrange("amaze:cache-index:memo.answer", 0, -1):
            client.hset(b"amaze:cache:" + name, "outcome", b"\xc1")
    assert graph.invoke(state) != first


def test_entry_answers_without_a_worker_but_not_for_another_version(amaze_cluster):
    worker = amaze_cluster.start_worker(NODES)
    graph = graph_of(amaze_cluster.url, "answer")
    first = graph.invoke({"question": 1})
    worker.stop()
    assert graph.invoke({"question": 1}) == first
    amaze_cluster.start_worker(NODES, env={"NODES_VERSION": "2"})
    assert graph.invoke({"question": 1}) != first
