"""Every stream mode and event API, chunk for chunk."""

import asyncio

import pytest
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import StreamWriter

from amaze.driver.handle import CallHandle
from amaze.protocol import frames
from amaze.protocol.operations import Operation
from tests.parity import marks
from tests.parity.harness import THREAD, collect, name_of, served
from tests.parity.models import EchoModel
from tests.parity.states import Box

v3_is_deprecated = pytest.mark.filterwarnings("ignore:.*v3")


def question():
    return {"messages": [("user", "owls hunt at night")]}


TOKENS = ["owls ", "hunt ", "at ", "night"]


def texts(messages):
    return [message.text for message in messages if message.text]


@served
def chat(state, writer: StreamWriter):
    writer(("progress", 0))
    reply = EchoModel().invoke(state["messages"])
    writer(("progress", 1))
    return {"messages": [reply]}


@served
async def achat(state):
    get_stream_writer()(("progress", 0))
    reply = await EchoModel().ainvoke(state["messages"])
    get_stream_writer()(("progress", 1))
    return {"messages": [reply]}


either_handler = pytest.mark.parametrize("handler", [chat, achat])


@either_handler
def test_tokens_stream_once_with_the_metadata_of_their_node(sides, handler):
    for side in sides:
        graph = side.chain(MessagesState, handler).compile()
        chunks = side.stream(graph, question(), stream_mode="messages")
        assert texts(token for token, _ in chunks) == TOKENS
        assert {metadata["langgraph_node"] for _, metadata in chunks} == {name_of(handler)}


@served
def chat_off_the_record(state):
    EchoModel().invoke(state["messages"], {"tags": [TAG_NOSTREAM]})
    return {"messages": [AIMessage("done")]}


def test_returned_message_streams_and_a_nostream_model_does_not(sides):
    for side in sides:
        graph = side.chain(MessagesState, chat_off_the_record).compile()
        chunks = side.stream(graph, question(), stream_mode="messages")
        assert texts(message for message, _ in chunks) == ["done"]


@either_handler
def test_custom_chunks_tokens_and_updates_keep_their_order(sides, handler):
    for side in sides:
        graph = side.chain(MessagesState, handler).compile()
        chunks = side.stream(graph, question(), stream_mode=["custom", "messages", "updates"])
        assert [mode for mode, _ in chunks] == ["custom", *["messages"] * 5, "custom", "updates"]
        assert chunks[0] == ("custom", ("progress", 0))


@pytest.mark.parametrize(
    ("mode", "count"),
    [("values", 3), ("updates", 2), ("tasks", 4), ("checkpoints", 4), ("debug", 8)],
)
def test_state_modes_report_each_step(sides, mode, count):
    for side in sides:
        graph = side.chain(MessagesState, chat, chat_off_the_record).compile(InMemorySaver())
        assert len(side.stream(graph, question(), THREAD, stream_mode=mode)) == count


@tool
def spell(text: str, runtime: ToolRuntime):
    """Spell a word out."""
    for letter in text:
        runtime.emit_output_delta(letter)
    return text.upper()


speller = served(ToolNode([spell], name="speller"))


def test_tool_output_streams_between_its_start_and_its_end(sides):
    for side in sides:
        call = {"name": "spell", "args": {"text": "owl"}, "id": "call-1"}
        graph = side.chain(MessagesState, speller).compile()
        request = {"messages": [AIMessage("", tool_calls=[call])]}
        chunks = side.stream(graph, request, stream_mode="tools")
        assert [chunk.get("delta") for chunk in chunks] == [None, "o", "w", "l", None]


conversation = served(
    StateGraph(MessagesState).add_node(chat).add_edge(START, "chat").compile(name="conversation")
)


@pytest.mark.parametrize("mode", ["messages", "custom", "updates", "values", "tasks", "debug"])
def test_subgraph_chunks_carry_their_namespace(sides, mode):
    for side in sides:
        subgraphs = {"subgraphs": [conversation]} if side.by_name else {}
        graph = side.chain(MessagesState, conversation, **subgraphs).compile(InMemorySaver())
        chunks = side.stream(graph, question(), THREAD, stream_mode=mode, subgraphs=True)
        assert {part.split(":")[0] for path, _ in chunks for part in path} == {"conversation"}


def test_subgraph_chunks_stay_hidden_unless_asked_for(sides):
    for side in sides:
        graph = side.chain(MessagesState, conversation).compile()
        chunks = side.stream(graph, question(), stream_mode=["custom", "messages", "updates"])
        assert [mode for mode, _ in chunks] == ["messages", "updates"]


def test_version_two_yields_typed_parts(sides):
    for side in sides:
        graph = side.chain(MessagesState, conversation).compile()
        modes = ["messages", "values"]
        parts = side.stream(graph, question(), stream_mode=modes, subgraphs=True, version="v2")
        assert texts(part["data"][0] for part in parts if part["type"] == "messages") == TOKENS


@served
def write_then_wait(state, writer: StreamWriter):
    writer("working")
    marks.wait("received")


@served
def chat_then_wait(state):
    EchoModel().invoke("hello")
    marks.wait("received")


@served
async def achat_then_wait(state):
    await EchoModel().ainvoke("hello")
    await asyncio.to_thread(marks.wait, "received")


@pytest.mark.parametrize(
    ("handler", "mode"),
    [(write_then_wait, "custom"), (chat_then_wait, "messages"), (achat_then_wait, "messages")],
)
def test_chunk_arrives_while_its_node_still_runs(sides, handler, mode):
    for side in sides:
        graph = side.chain(MessagesState, handler).compile()
        assert side.stream(
            graph, question(), stream_mode=mode, on_chunk=lambda _: marks.add("received")
        )


@served
def count_aloud_then_fail(state, writer: StreamWriter):
    for number in range(500):
        writer(number)
    raise ValueError("out of breath")


def test_every_chunk_arrives_before_the_error(sides):
    for side in sides:
        graph = side.chain(Box, count_aloud_then_fail).compile()
        chunks = []
        with pytest.raises(ValueError, match="out of breath"):
            side.stream(graph, {"value": None}, stream_mode="custom", on_chunk=chunks.append)
        assert chunks == list(range(500))


@pytest.mark.parametrize("handler", [chat, achat, conversation], ids=name_of)
async def test_events_v2_report_the_model_inside_its_node(async_sides, handler):
    for side in async_sides:
        graph = side.chain(MessagesState, handler).compile()
        events = side.compare(await collect(graph.astream_events(question(), version="v2")))
        streamed = [event for event in events if event["event"] == "on_chat_model_stream"]
        assert texts(event["data"]["chunk"] for event in streamed) == TOKENS


@served
def announce(state):
    dispatch_custom_event("milestone", {"at": (1, 2)})
    marks.wait("received")


async def test_custom_event_arrives_while_its_node_still_runs(async_sides):
    for side in async_sides:
        graph = side.chain(Box, announce).compile()
        async for event in graph.astream_events({"value": None}, version="v2"):
            if side.compare(event)["event"] == "on_custom_event":
                assert event["data"] == {"at": (1, 2)}
                marks.add("received")


@v3_is_deprecated
@pytest.mark.parametrize("handler", [chat, conversation], ids=name_of)
def test_v3_events_match(sync_sides, handler):
    for side in sync_sides:
        graph = side.chain(MessagesState, handler).compile()
        events = side.compare(list(graph.stream_events(question(), version="v3")))
        assert {event["method"] for event in events} >= {"values", "messages"}


@v3_is_deprecated
def test_v3_run_projects_tokens_and_output(sync_sides):
    for side in sync_sides:
        run = side.chain(MessagesState, chat).compile().stream_events(question(), version="v3")
        assert [list(message.text) for message in run.messages] == [TOKENS]
        assert side.compare(run.output)["messages"][-1].text == "owls hunt at night"


@v3_is_deprecated
@either_handler
async def test_async_v3_run_projects_tokens_and_output(async_sides, handler):
    for side in async_sides:
        graph = side.chain(MessagesState, handler).compile()
        run = await graph.astream_events(question(), version="v3")
        assert [await collect(message.text) async for message in run.messages] == [TOKENS]
        assert side.compare(await run.output())["messages"][-1].text == "owls hunt at night"


@pytest.mark.parametrize("handler", [chat, achat, conversation], ids=name_of)
def test_plain_invoke_sends_no_stream_frames(remote, monkeypatch, handler):
    operations, receive = [], CallHandle.receive

    def watch(call, news):
        if news.kind == "frames":
            operations.extend(frame.op for frame in frames.unpack(news.data))
        receive(call, news)

    monkeypatch.setattr(CallHandle, "receive", watch)
    graph = remote.chain(MessagesState, handler).compile()
    remote.invoke(graph, question())
    # The driver counts a node's subgraph runs, for a retry or a takeover.
    assert operations == (["subgraph"] if handler is conversation else [])
    remote.stream(graph, question(), stream_mode="messages", subgraphs=True)
    assert Operation.TOKEN in operations


@served
async def acount_up(state):
    yield {"value": 1}
    yield {"value": 2}


async def test_events_name_a_generator_after_its_node(async_sides):
    for side in async_sides:
        graph = side.chain(Box, acount_up).compile()
        events = side.compare(await collect(graph.astream_events({"value": 0}, version="v2")))
        assert {event["name"] for event in events} == {"LangGraph", "acount_up"}


@served
async def write_then_hang(state, writer: StreamWriter):
    try:
        writer("working")
        await asyncio.Event().wait()
    finally:
        marks.add("stopped")


async def test_closing_the_stream_stops_the_handler(async_sides):
    for side in async_sides:
        chunks = side.chain(Box, write_then_hang).compile().astream({}, stream_mode="custom")
        assert await anext(chunks) == "working"
        await chunks.aclose()
        await asyncio.to_thread(marks.wait, "stopped")
