"""Handlers that answer with their worker's build."""

import asyncio
import operator
import os
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START

from amaze import AmazeGraph, remote, remote_graph, remote_node
from tests.faults import nodes

GRAPH = "builds"


class State(TypedDict):
    builds: Annotated[list[str], operator.add]


@remote(graph_id=GRAPH, worker_wait=60)
async def own_build():
    await asyncio.sleep(0.005)
    return os.environ.get("AMAZE_BUILD")


@remote(graph_id=GRAPH, cache_ttl=60)
def cached_build(key):
    return os.environ.get("AMAZE_BUILD"), os.urandom(8)


@remote_node(GRAPH)
async def nested(state):
    return {"builds": [os.environ.get("AMAZE_BUILD"), await own_build()]}


@remote_node(GRAPH, max_concurrency=2)
def limited(state):
    return {"builds": [os.environ.get("AMAZE_BUILD")]}


def graph():
    builder = AmazeGraph(State, graph_id=GRAPH)
    builder.remote_node("nested").remote_node("limited")
    return builder.add_edge(START, "nested").add_edge("nested", "limited").compile()


if threads := os.environ.get("THREADS"):

    @remote_graph(graph_id=GRAPH)
    async def durable():
        async with AsyncSqliteSaver.from_conn_string(threads) as saver:
            yield nodes.graph_of("gated", "quick", checkpointer=saver)
