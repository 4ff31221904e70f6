"""What a driver does with remote nodes. Each scenario takes the id of the graph to build."""

import asyncio
import contextlib
import dataclasses
import decimal
import json
import operator
import uuid
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained, NodeTimeoutError
from langgraph.graph import START, MessagesState
from langgraph.runtime import RunControl
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, TimeoutPolicy
from pydantic import BaseModel

from amaze import AmazeGraph, admin, errors
from tests.compatibility import nodes, signals
from tests.compatibility.nodes import Box, chain

THREAD = {"configurable": {"thread_id": "1"}}
HELLO = {"messages": [HumanMessage("hello", id="question")]}

AS_IN_LANGGRAPH = []
"""The scenarios that return the same with local nodes."""


def as_in_langgraph(scenario):
    AS_IN_LANGGRAPH.append(scenario)
    return scenario


def invoke(on, handler, value=None, options=None):
    return chain(on, handler, **options or {}).compile().invoke({"value": value})["value"]


def questions_in(result):
    return [each.value for each in result["__interrupt__"]]


class Order(BaseModel):
    """Workers do not import this module, so they lack this class."""


class Chat(MessagesState):
    user: str


@as_in_langgraph
def sync_node_returns_its_update(on):
    return invoke(on, nodes.double, 2)


@as_in_langgraph
async def async_driver_runs_sync_and_async_nodes(on):
    return await chain(on, nodes.double, nodes.double_async).compile().ainvoke({"value": 2})


@as_in_langgraph
def node_is_found_by_its_name_alone(on):
    graph = AmazeGraph(Box, graph_id=on).remote_node("double") if on else chain(on, nodes.double)
    return graph.add_edge(START, "double").compile().invoke({"value": 2})


@as_in_langgraph
async def stream_is_longer_than_its_window(on):
    graph = chain(on, nodes.flood).compile()
    chunks = list(graph.stream({"value": 0}, stream_mode="custom"))
    chunks += [chunk async for chunk in graph.astream({"value": 0}, stream_mode="custom")]
    return [number for number, _ in chunks]


class Stamp(BaseCallbackHandler):
    raise_error = True

    def on_custom_event(self, name, data, **_):
        data["stamp"] = object()


@as_in_langgraph
def what_a_later_release_adds_to_a_value_or_an_error_does_no_harm(on):
    receipt = nodes.Receipt(nodes.Tier("basic"))
    assert receipt.total
    graph = chain(on, nodes.decline).compile()
    with pytest.raises(ConnectionError) as caught:
        graph.invoke({"value": receipt}, {"callbacks": [Stamp()]})
    error = caught.value
    response = error.response
    return error.receipt.total, error.receipt.tier.value, response.status_code, response.text


@as_in_langgraph
def state_may_be_a_single_value(on):
    return chain(on, nodes.echo, schema=Annotated[list, operator.add]).compile().invoke([1])


@as_in_langgraph
def values_keep_their_types(on):
    value = [(1, 2), {3}, {4: b"5"}, 2**70, decimal.Decimal("6.0"), uuid.UUID(int=7), HELLO]
    return repr(invoke(on, nodes.echo, value))


@as_in_langgraph
def large_values_cross_both_ways(on):
    value = {"one long text": "é" * 65_536, "many small parts": ["part" * 16] * 1024}
    return invoke(on, nodes.echo, value)


@as_in_langgraph
async def generator_handler_yields_each_update(on):
    events = chain(on, nodes.count).compile().astream_events({"value": 3})
    seen = [(e["event"], e["name"], e["data"].get("chunk")) async for e in events]
    return sorted(seen, key=lambda event: event[:2])


@as_in_langgraph
def error_keeps_its_type_arguments_and_cause(on):
    with pytest.raises(nodes.OutOfStock) as caught:
        invoke(on, nodes.fail, "nails")
    return caught.value.args, repr(caught.value.__cause__)


@as_in_langgraph
def command_reaches_the_parent_graph(on):
    inner = chain(on, nodes.command_parent).compile(name="inner")
    return invoke(None, inner), invoke(on, nodes.escalate)


@as_in_langgraph
def custom_chunks_arrive_in_order(on):
    return list(
        chain(on, nodes.write_chunks).compile().stream({"value": 300}, stream_mode="custom")
    )


@as_in_langgraph
def tokens_and_whole_messages_are_streamed_once(on):
    graph = chain(on, nodes.chat, nodes.chat_in_one_piece, schema=Chat).compile()
    chunks = graph.stream(HELLO, stream_mode="messages")
    return [(message, metadata["langgraph_node"]) for message, metadata in chunks]


@as_in_langgraph
def messages_are_streamed_as_protocol_events(on):
    events = chain(on, nodes.chat, schema=Chat).compile().stream_events(HELLO, version="v3")
    return [event["method"] for event in events]


@as_in_langgraph
def tool_reads_the_state_and_streams_its_output(on):
    graph = chain(on, nodes.call_a_tool, schema=Chat).compile()
    return [chunk.get("delta") for chunk in graph.stream({"user": "ann"}, stream_mode="tools")]


@as_in_langgraph
def tool_behind_a_send_reads_the_state(on):
    send = Send("toolbox", nodes.SPELL)
    graph = chain(on, schema=Chat).add_conditional_edges(START, lambda _: send)
    (graph.remote_node if on else graph.add_node)("toolbox", nodes.toolbox)
    return graph.compile().invoke({"user": "ann"})["messages"][-1].text


class Listener(BaseCallbackHandler):
    def __init__(self, raise_error):
        self.raise_error = raise_error
        self.heard = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.heard.append(messages)

    def on_llm_end(self, response, **_):
        self.heard.append(response.generations[0][0].text)

    def on_custom_event(self, name, data, **_):
        self.heard.append((name, data))


@as_in_langgraph
def callbacks_hear_of_the_handlers_runs(on):
    listeners = [Listener(raise_error=False), Listener(raise_error=True)]
    chain(on, nodes.chat, schema=Chat).compile().invoke(HELLO, {"callbacks": listeners})
    return [listener.heard for listener in listeners]


class Guard(BaseCallbackHandler):
    raise_error = True

    def on_chat_model_start(self, serialized, messages, **_):
        raise PermissionError("over budget")


@as_in_langgraph
def callback_that_raises_stops_the_handler(on):
    with pytest.raises(PermissionError) as caught:
        chain(on, nodes.chat, schema=Chat).compile().invoke(HELLO, {"callbacks": [Guard()]})
    return caught.value.args


@as_in_langgraph
def each_interrupt_gets_its_answer(on):
    graph = chain(on, nodes.ask_twice).compile(InMemorySaver())
    first = graph.invoke({"value": "plan"}, THREAD)
    second = graph.invoke(Command(resume="yes"), THREAD)
    return questions_in(first), questions_in(second), graph.invoke(Command(resume="no"), THREAD)


@as_in_langgraph
def handler_uses_the_drivers_store(on):
    store = InMemoryStore()
    store.put(("notes",), "old", {"text": "before"})
    result = chain(on, nodes.remember).compile(store=store).invoke({"value": "after"})
    return result, [item.value for item in store.search(("notes",))]


class CountingSaver(InMemorySaver):
    get_next_version = BaseCheckpointSaver.get_next_version


class EvenSaver(InMemorySaver):
    def get_next_version(self, current, channel):
        return (current or 0) + 2


@as_in_langgraph
def subgraph_pauses_and_resumes_in_the_drivers_checkpointer(on):
    results = []
    for saver in (InMemorySaver(), CountingSaver(), EvenSaver()):
        graph = chain(on, nodes.review).compile(saver)
        graph.invoke({"value": 2}, THREAD)
        paused = graph.get_state(THREAD, subgraphs=True).tasks[0].state
        graph.invoke(Command(resume="yes"), THREAD)
        result = graph.invoke(Command(resume="no"), THREAD)
        results.append((paused.values, paused.next, result, len(list(saver.list(None)))))
    return results


@as_in_langgraph
async def subgraph_is_replayed_from_an_earlier_checkpoint(on):
    graph = chain(on, nodes.review).compile(InMemorySaver())
    for given in ({"value": 2}, Command(resume="yes"), Command(resume="no")):
        await graph.ainvoke(given, THREAD)
    before = next(state for state in graph.get_state_history(THREAD) if state.next)
    return questions_in(await graph.ainvoke(None, before.config))


@as_in_langgraph
def subgraph_streams_under_its_namespace_and_reports_finished_nodes(on):
    finished = []
    config = {"configurable": {"thread_id": "1", "__pregel_node_finished": finished.append}}
    graph = chain(on, nodes.review).compile(InMemorySaver())
    chunks = graph.stream({"value": 2}, config, stream_mode=["updates", "tasks"], subgraphs=True)
    return [(len(namespace), mode, sorted(chunk)) for namespace, mode, chunk in chunks], finished


@as_in_langgraph
def subgraph_uses_the_cache_in_the_config(on):
    graph = chain(on, nodes.draw_inside).compile()
    config = {"configurable": {"__pregel_cache": InMemoryCache()}}
    return len({graph.invoke({"value": word}, config)["value"] for word in "aba"})


@as_in_langgraph
def tasks_are_retried_and_their_results_outlast_an_interrupt(on):
    graph = chain(on, nodes.run_tasks).compile(InMemorySaver(), cache=InMemoryCache())
    chunks = graph.stream({"value": [2, 3]}, THREAD, stream_mode=["updates", "custom"])
    seen = sorted(chunk if mode == "custom" else min(chunk) for mode, chunk in chunks)
    return seen, graph.invoke(Command(resume="yes"), THREAD)


@as_in_langgraph
async def handler_goes_on_after_cancelling_its_task(on):
    graph = chain(on, nodes.abandon_a_task).compile(store=InMemoryStore())
    return await graph.ainvoke({"value": None})


async def _time_out(graph):
    name = uuid.uuid4().hex
    with pytest.raises(NodeTimeoutError) as caught:
        await graph.compile().ainvoke({"value": name})
    return caught.value.node, caught.value.kind, await signals.areceive(f"{name} stopped")


@as_in_langgraph
async def run_timeout_stops_the_handler(on):
    return await _time_out(chain(on, nodes.hang, timeout=0.3))


@as_in_langgraph
async def idle_timeout_stops_the_handler(on):
    return await _time_out(chain(on, nodes.hang, timeout=TimeoutPolicy(idle_timeout=0.3)))


@as_in_langgraph
async def cancelling_the_run_stops_the_handler(on):
    name = uuid.uuid4().hex
    run = asyncio.create_task(chain(on, nodes.hang).compile().ainvoke({"value": name}))
    await signals.areceive(f"{name} started")
    run.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await run
    return run.cancelled(), await signals.areceive(f"{name} stopped")


@as_in_langgraph
async def drain_reaches_the_handler(on):
    control, graph = RunControl(), chain(on, nodes.await_drain).compile()
    modes = ["custom", "updates"]
    async for _, chunk in graph.astream({"value": None}, stream_mode=modes, control=control):
        if chunk == "ready":
            control.request_drain("deploy")
    return chunk


@as_in_langgraph
def subgraph_drains_the_run_and_resumes_later(on):
    control, graph = RunControl(), chain(on, nodes.drain_midway).compile(InMemorySaver())
    with pytest.raises(GraphDrained):
        graph.invoke({"value": 1}, THREAD, control=control)
    return control.drain_reason, graph.invoke(None, THREAD)


@as_in_langgraph
def config_and_context_reach_the_handler(on):
    config = {
        "configurable": {"model": "small", "client": object(), "order": Order()},
        "metadata": {"team": "search"},
        "tags": ["urgent"],
        "recursion_limit": 9,
        "max_concurrency": 3,
    }
    return chain(on, nodes.read_config).compile().invoke({"value": 0}, config, context={"a": 1})


class ServersUser:
    """Like LangGraph Server's user: no data class, with its entries as attributes and items."""

    identity = "ann"

    def __getitem__(self, key):
        return {"team": "search"}[key]

    def __iter__(self):
        return iter(["team"])


@as_in_langgraph
def servers_user_reaches_the_handler_and_its_subgraph(on):
    config = {"configurable": {"assistant_id": "helper", "langgraph_auth_user": ServersUser()}}
    graphs = [chain(on, handler).compile() for handler in (nodes.read_user, nodes.front_desk)]
    return [graph.invoke({"value": None}, config) for graph in graphs]


def bad_values(on):
    """The error for each of a bad update, a bad result and a class that only the driver has."""
    names = []
    cases = [(nodes.return_no_update, 0), (nodes.return_a_live_object, 0), (nodes.echo, Order())]
    for handler, value in cases:
        with pytest.raises(errors.AmazeGraphError) as caught:
            invoke(on, handler, value)
        name = type(caught.value).__name__
        assert type(caught.value) is getattr(errors, name)
        names.append(name)
    return names


def call_info_in_state(on):
    """`current_call()` as the driver got it, and as a second handler got it from the driver."""
    graph = chain(on, nodes.note_call, nodes.read_call).compile()
    first, second = graph.stream({"value": None})
    return dataclasses.asdict(first["note_call"]["value"]), second["read_call"]["value"]


def leave_records(on, name):
    """Run graphs that end in each way, on the thread `name`."""
    config = {"configurable": {"thread_id": name}}
    paused = chain(on, nodes.review).compile(InMemorySaver())
    for given in ({"value": 2}, Command(resume="yes"), Command(resume="no")):
        paused.invoke(given, config)
    for _ in ("miss", "hit"):
        chain(on, nodes.draw_cached).compile().invoke({"value": name}, config)
    with pytest.raises(nodes.OutOfStock):
        chain(on, nodes.double, nodes.fail).compile().invoke({"value": 1}, config)
    with admin.records() as records:
        signals.until(lambda: records.runs.page(1, thread=name, status="failed")[0])


def read_records(on, name):
    """What `amaze.admin` shows of `leave_records`, as JSON would hold it."""
    with admin.records() as records:
        runs, _ = records.runs.page(100, graph=on, thread=name)
        cached, run_ids = f"{on}.draw_cached", {run.run_id for run in runs}
        reading = {
            "runs": runs,
            "failed": records.runs.page(100, status="failed", thread=name)[0],
            "events": [records.runs.events(run.run_id) for run in runs],
            "graphs": [records.graphs.get(on, run.topology) for run in runs],
            # The broker is shared, and holds the runs of drivers that other tests have killed.
            "failures": [each for each in records.failures.latest(100) if each.run_id in run_ids],
            "traffic": records.traffic.totals()[cached],
            "cache_ttl": records.cache.ttl(cached),
            "cache_entries": records.cache.latest(cached, 100),
        }
    return json.loads(json.dumps(reading, default=dataclasses.asdict))
