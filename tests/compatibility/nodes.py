"""The handlers that workers of both versions serve. They use only the API that was released."""

import asyncio
import contextlib
import dataclasses
import enum
import functools
import uuid
from pathlib import Path
from typing import Annotated, Any, TypedDict

import httpx
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableGenerator
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

import amaze
from amaze import AmazeGraph, current_call, remote_node
from tests.compatibility import signals
from tests.compatibility.versions import check_imports

check_imports()

GRAPHS = ("on_released", "on_today", "on_both", "on_spare")
"""A graph's id chooses its workers. Those of `on_spare` last for one test."""

NAMES = []


class Box(TypedDict):
    value: Any


def name_of(handler):
    return getattr(handler, "name", None) or handler.__name__


def served(handler, **options):
    NAMES.append(name_of(handler))
    for graph_id in GRAPHS:
        remote_node(graph_id, name_of(handler), **options)(handler)
    return handler


def queues(graph_id, *handlers):
    return [f"{graph_id}.{name}" for name in list(map(name_of, handlers)) or NAMES]


def chain(on, *handlers, schema=Box, state_version=None, **options):
    """The handlers in a row, in the graph with the id `on`. None gives a plain LangGraph graph."""
    graph = (
        AmazeGraph(schema, graph_id=on, state_version=state_version) if on else StateGraph(schema)
    )
    add, last = graph.remote_node if on else graph.add_node, START
    for handler in handlers:
        add(name_of(handler), handler, **options).add_edge(last, name_of(handler))
        last = name_of(handler)
    return graph


def subgraph(name, *handlers, **options):
    return served(chain(None, *handlers, **options).compile(name=name))


@served
def locate_amaze(state):
    check_imports()
    return {"value": str(Path(amaze.__file__).parents[1])}


@served
def double(state):
    return {"value": state["value"] * 2}


@served
async def double_async(state):
    return {"value": state["value"] * 2}


@served
def echo(state):
    return state


async def _count(states):
    async for state in states:
        for number in range(state["value"]):
            yield {"value": number}


count = served(RunnableGenerator(_count, name="count"))


class OutOfStock(LookupError):
    pass


@served
def fail(state):
    raise OutOfStock("no more", state["value"]) from KeyError("shelf")


@served
def return_no_update(state):
    return 7


@served
def return_a_live_object(state):
    return {"value": object()}


@served
def command_parent(state):
    return Command(graph=Command.PARENT, update={"value": "from below"})


@served
def write_chunks(state, runtime: Runtime):
    for number in range(state["value"]):
        runtime.stream_writer({"number": number})


@served
def chat(state):
    dispatch_custom_event("thinking", {"about": state["messages"][-1].text})
    model = GenericFakeChatModel(messages=iter([AIMessage("one two three", id="reply")]))
    return {"messages": [model.invoke(state["messages"])]}


@served
def chat_in_one_piece(state):
    replies = iter([AIMessage("all at once", id="whole")])
    model = GenericFakeChatModel(messages=replies, disable_streaming=True)
    return {"messages": [model.invoke(state["messages"])]}


@tool
def spell(user: Annotated[str, InjectedState("user")], runtime: ToolRuntime):
    """Spell the user's name."""
    for letter in user:
        runtime.emit_output_delta(letter)
    return user.upper()


toolbox = served(ToolNode([spell], name="toolbox"))
SPELL = [{"name": "spell", "args": {}, "id": "1", "type": "tool_call"}]


@served
def call_a_tool(state):
    return toolbox.invoke(SPELL)


@served
def ask_twice(state):
    return {"value": [state["value"], interrupt("first?"), interrupt("second?")]}


@served
def remember(state, runtime: Runtime):
    store = runtime.store
    store.put(("notes",), "new", {"text": state["value"]})
    found = store.get(("notes",), "old").value, len(store.search(("notes",)))
    store.delete(("notes",), "old")
    return {"value": [*found, store.list_namespaces()]}


@served
def read_config(state, config, runtime: Runtime):
    found = config["configurable"]["model"], config["metadata"]["team"], config["recursion_limit"]
    return {"value": [*found, "urgent" in config["tags"], runtime.context]}


@served
def read_user(state, runtime: Runtime):
    server = runtime.server_info
    return {"value": [server.assistant_id, server.user.identity, server.user["team"]]}


def request_drain(state, runtime: Runtime):
    runtime.control.request_drain("out of budget")


@served
def await_drain(state, runtime: Runtime):
    runtime.stream_writer("ready")
    return {"value": signals.until(lambda: runtime.drain_reason)}


review = subgraph("review", double, ask_twice)
front_desk = subgraph("front_desk", read_user)
escalate = subgraph("escalate", command_parent)
drain_midway = subgraph("drain_midway", request_drain, double)


def _draw(state):
    """A value that repeats only if a cache gave it."""
    return {"value": uuid.uuid4().hex}


def draw_cached(state):
    return _draw(state)


served(draw_cached, cache_ttl=2**31 - 1)  # Long enough for the golden entries never to expire.
draw_inside = subgraph("draw_inside", _draw, cache_policy=CachePolicy())


@served
def draw(state):
    return _draw(state)


@task(retry_policy=RetryPolicy(initial_interval=0.01, jitter=False, retry_on=OutOfStock))
def restock(tries, amount=1):
    tries.append(amount)
    if len(tries) < 2:
        raise OutOfStock
    return sum(tries)


@task(cache_policy=CachePolicy(ttl=60))
def square(number):
    get_stream_writer()(f"squaring {number}")
    return number**2


@served
def flood(state):
    for number in range(200):
        get_stream_writer()([number, "x" * 20_000])


@served
def run_tasks(state):
    squares = [square(number) for number in state["value"]]
    results = [restock([], amount=5).result(), *(each.result() for each in squares)]
    return {"value": [*results, interrupt("enough?")]}


@served
async def abandon_a_task(state, runtime: Runtime):
    started = asyncio.Event()

    @task
    async def linger():
        started.set()
        await asyncio.Event().wait()

    lingering = linger()
    await started.wait()
    lingering.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await lingering
    for _ in range(3):  # The driver stops the task while it answers these.
        await runtime.store.aget(("notes",), "any")
    return {"value": "went on"}


@served
async def hang(state, runtime: Runtime):
    runtime.heartbeat()
    try:
        signals.send(f"{state['value']} started")
        await asyncio.Event().wait()
    finally:
        signals.send(f"{state['value']} stopped", "cleaned up")


@served
def note_call(state):
    return {"value": current_call()}


@served
def read_call(state):
    """Takes what `note_call` returned."""
    assert type(state["value"]) is type(current_call()), state["value"]
    return {"value": dataclasses.asdict(state["value"])}


@served
def delegate(state):
    """Makes this worker the driver of a call to the graph that the state names."""
    return chain(state["value"], locate_amaze).compile().invoke(state)


@served
async def gated(state, runtime: Runtime):
    """Sends `<name> started`, waits for `<name> go <attempt>`, and then uses any store."""
    name, call = state["value"], dataclasses.asdict(current_call())
    signals.send(f"{name} started", call)
    await signals.areceive(f"{name} go {call['attempt']}")
    if runtime.store:
        await runtime.store.aput(("calls",), name, call)
    return {"value": call}


async def one_at_a_time(state, runtime: Runtime):
    return await gated(state, runtime)


served(one_at_a_time, max_concurrency=1)


Tier = enum.Enum("TierMadeAtRunTime", {"BASIC": "basic"})


@dataclasses.dataclass
class Receipt:
    tier: Tier

    @functools.cached_property
    def total(self):
        return 7


@served
def decline(state):
    dispatch_custom_event("declining", {"receipt": state["value"]})
    error = ConnectionError(object())
    error.receipt, error.response = state["value"], httpx.Response(503, text="busy")
    error.response.headers = httpx.Headers({"content-encoding": "gzip", "x-é": "é"}, "utf-8")
    try:
        raise TimeoutError
    except TimeoutError:
        raise error from None
