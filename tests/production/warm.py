"""Lifespans that note each step in the journal at `JOURNAL`, and handlers that depend on them."""

import asyncio
import contextlib
import os

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

from amaze import batched, lifespan, remote, remote_graph
from tests.faults.journal import Journal

GRAPH = "warm"

held = {}


def note(event):
    Journal(os.environ["JOURNAL"]).write(event=event, name="lifespan", pid=os.getpid())


async def gate(name):
    while not Journal(os.environ["JOURNAL"]).is_open(name):
        await asyncio.sleep(0.02)


@lifespan
def model():
    note("loading")
    held["pid"] = os.getpid()
    yield
    note("unloaded")
    if os.environ.get("FAIL") == "clean-up":
        raise OSError("the model will not unload")


@lifespan
@contextlib.asynccontextmanager
async def connections():
    await gate("connect")
    if os.environ.get("FAIL") == "start":
        raise OSError("the database is gone")
    held["loop"] = asyncio.get_running_loop()
    async with asyncio.TaskGroup() as group:
        keeper = group.create_task(keep_alive())
        note("connected")
        yield
        keeper.cancel()
    note("disconnected")


async def keep_alive():
    if os.environ.get("FAIL") == "task":
        await gate("break")
        raise OSError("the connection broke")
    await asyncio.Event().wait()


@batched(max_size=4, max_wait=0)
async def is_on_the_lifespans_loop(items):
    return [asyncio.get_running_loop() is held["loop"]] * len(items)


def is_warm(wait_for=None):
    return asyncio.run(_is_warm(wait_for))


@remote(graph_id=GRAPH, name="is_warm", worker_wait=60)
async def _is_warm(wait_for):
    if wait_for:
        note("waiting")
        await gate(wait_for)
    note("called")
    return held == {"pid": os.getpid(), "loop": asyncio.get_running_loop()}


@remote(graph_id=GRAPH, worker_wait=60)
def batch_is_warm():
    return asyncio.run(is_on_the_lifespans_loop(None))


if os.environ.get("DURABLE"):

    async def check(state):
        return {"warm": held["loop"] is asyncio.get_running_loop() and await _is_warm(None)}

    @remote_graph(graph_id=GRAPH)
    async def durable():
        note("opened")
        async with AsyncSqliteSaver.from_conn_string(f"{os.environ['JOURNAL']}/db") as saver:
            yield StateGraph(dict).add_node(check).add_edge(START, "check").compile(saver)
        note("closed")
