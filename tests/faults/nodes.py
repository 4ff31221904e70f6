"""The handlers that the fault tests run, and graphs of them."""

import asyncio
import ctypes
import operator
import os
import signal
import time
from typing import Annotated, Any, TypedDict

from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START

from amaze import AmazeGraph, remote_node
from tests.faults.journal import Witness

GRAPH = "faults"
RELAYS = [f"relay_{number}" for number in range(30)]


class State(TypedDict, total=False):
    journal: str
    name: str
    seconds: int
    cargo: Any
    pids: Annotated[list[int], operator.add]


def graph_of(*names, broker_url=None, checkpointer=None, store=None, **options):
    builder = AmazeGraph(State, graph_id=GRAPH, broker_url=broker_url)
    for before, name in zip((START, *names), names, strict=False):
        builder.remote_node(name, **{"worker_wait": 60, **options})
        builder.add_edge(before, name)
    return builder.compile(checkpointer=checkpointer, store=store)


@remote_node(GRAPH)
async def quick(state):
    return Witness(state).end()


@remote_node(GRAPH)
async def echo(state):
    return {"cargo": [state["cargo"]]}


@remote_node(GRAPH)
async def brief(state):
    witness = Witness(state)
    await asyncio.sleep(0.05)
    return witness.end()


async def _gated(state):
    witness = Witness(state)
    await witness.wait()
    return witness.end()


gated = remote_node(GRAPH, "gated")(_gated)
remote_node(GRAPH, "scarce", max_concurrency=2)(_gated)
remote_node(GRAPH, "metered", rate_limit="4/s")(_gated)


@remote_node(GRAPH)
def gated_sync(state):
    witness = Witness(state)
    witness.block()
    return witness.end()


@remote_node(GRAPH)
async def blocks_loop(state):
    witness = Witness(state)
    time.sleep(state["seconds"])
    return witness.end()


@remote_node(GRAPH)
def holds_gil(state):
    witness = Witness(state)
    ctypes.PyDLL(None).sleep(state["seconds"])
    return witness.end()


@remote_node(GRAPH)
async def poison(state):
    await Witness(state).wait()
    os.kill(os.getpid(), signal.SIGKILL)


@remote_node(GRAPH)
async def signs(state):
    """Streams its process's id on both sides of the gate, and does not stop when cancelled."""
    witness, write = Witness(state), get_stream_writer()
    write(("before", os.getpid()))
    try:
        await witness.wait()
    finally:
        write(("after", os.getpid()))
        return witness.end()  # noqa: B012


@remote_node(GRAPH)
async def counts(state):
    """Streams numbers until the gate opens, and returns how many."""
    witness, write, count = Witness(state), get_stream_writer(), 0
    while not witness.may_pass():
        write(count)
        count += 1
        await asyncio.sleep(0.005)
    return {"cargo": count, **witness.end()}


@remote_node(GRAPH)
async def asks(state):
    witness = Witness(state)
    await witness.wait()
    witness.note("asking")
    await get_store().aput(("faults",), "answer", {"pid": os.getpid()})
    return witness.end()


@remote_node(GRAPH)
async def fails(state):
    await Witness(state).wait()
    raise ValueError("as planned")


@remote_node(GRAPH)
async def inflates(state):
    witness = Witness(state)
    await witness.wait()
    return {"cargo": os.urandom(state.get("cargo", 1_000_000)), **witness.end()}


def _relay(state):
    return {"cargo": state["cargo"][1:] + state["cargo"][:1]}


for _name in RELAYS:
    remote_node(GRAPH, _name)(_relay)
