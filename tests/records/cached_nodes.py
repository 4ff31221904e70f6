"""Handlers that say when they really ran: each answer holds a fresh `stamp`."""

import os
import uuid
from typing import TypedDict

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.types import interrupt

from amaze import remote_node

VERSION = os.environ.get("NODES_VERSION", "1")


class State(TypedDict, total=False):
    question: object
    run_id: str
    trace_id: str
    stamp: str


def stamp():
    return uuid.uuid4().hex


@remote_node(graph_id="memo", cache_ttl=600, version=VERSION)
def answer(state):
    return {"stamp": stamp()}


@remote_node(graph_id="memo", cache_ttl=600)
def echo(state):
    return {**state, "stamp": stamp()}


@remote_node(graph_id="memo")
def uncached(state):
    return {"stamp": stamp()}


@remote_node(graph_id="memo", cache_ttl=0.05)
def fleeting(state):
    return {"stamp": stamp()}


@remote_node(graph_id="memo", cache_ttl=600)
def fail(state):
    raise ValueError(stamp())


@remote_node(graph_id="memo", cache_ttl=600)
def ask(state):
    return {"stamp": interrupt("Which?")}


@remote_node(graph_id="memo", cache_ttl=600)
def chat(state):
    return {"messages": [AIMessage(stamp())]}


@remote_node(graph_id="memo", cache_ttl=600)
def forget(state):
    return {"messages": [RemoveMessage(state["messages"][0].id)]}


@remote_node(graph_id="memo", cache_ttl=600)
async def bulky(state):
    return {"stamp": stamp().ljust(50_000)}
