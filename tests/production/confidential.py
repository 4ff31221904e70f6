"""Handlers that send what they are given down every path between a worker and its driver."""

import asyncio
import os
import tempfile
import time
from typing import Any, TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_store, get_stream_writer
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

from amaze import AmazeGraph, remote, remote_graph, remote_node
from tests.faults import nodes  # noqa: F401  These workers serve the fault tests' handlers too.
from tests.faults.journal import Journal

GRAPH = "confidential"
MARKER = "Xyzzy7Plugh"


class State(TypedDict, total=False):
    text: str
    large: Any
    answer: str


class Xyzzy7PlughError(Exception):
    pass


@task
def doubled(text):
    return text * 2


@remote_node(GRAPH)
async def talks(state, config, runtime):
    text = state["text"]
    assert config["configurable"]["api_key"] == runtime.context["token"] == text
    get_stream_writer()(text)
    await get_store().aput((text,), text, {text: await doubled(text)})
    await get_store().aget((text,), text)
    await GenericFakeChatModel(messages=iter([AIMessage(f"{text} {text}")])).ainvoke(text)
    return {"large": [state["large"] + "!", [text] * 10_000]}


@remote_node(GRAPH)
def asks(state):
    get_stream_writer()(state["text"])
    return {"answer": interrupt(f"Is it {state['text']}?")}


@remote_node(GRAPH)
def fails(state):
    raise Xyzzy7PlughError(state["text"])


inner = StateGraph(State).add_node("inner", lambda state: {"text": state["text"]})
remote_node(GRAPH, "subgraph")(inner.add_edge(START, "inner").compile())


@remote(graph_id=GRAPH, cache_ttl=60)
def cached(text):
    return text, time.time()


@remote(graph_id=GRAPH)
def spells(text):
    yield text


def graph(*names, **options):
    builder = AmazeGraph(State, dict, graph_id=GRAPH)
    for before, name in zip((START, *names), names, strict=False):
        builder.remote_node(name).add_edge(before, name)
    return builder.compile(**options)


@remote_graph(graph_id=GRAPH)
async def durable():
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/threads.db") as saver:
            yield graph("talks", "asks", "fails", checkpointer=saver, store=InMemoryStore())


if folder := os.environ.get("JOURNAL"):

    @remote(graph_id="rotating")
    async def narrates():
        Journal(folder).write(event="start", name="call", pid=os.getpid())
        get_stream_writer()("before")
        while not Journal(folder).is_open("call"):
            await asyncio.sleep(0.02)
        get_stream_writer()("after")

    async def listens(state):
        await narrates()

    @remote_graph(graph_id="rotating")
    async def rotating():
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/threads.db") as saver:
            yield StateGraph(State).add_node(listens).add_edge(START, "listens").compile(saver)
