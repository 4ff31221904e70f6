"""The graphs of the study of durable runs."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator
from typing import Any, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_stream_writer
from langgraph.graph import StateGraph

from amaze import remote_graph

SAVERS: dict[str, Any] = {"SQLite": AsyncSqliteSaver, "Postgres": AsyncPostgresSaver}


class Task(TypedDict, total=False):
    tokens: int
    seconds: float


async def node(state: Task) -> Task:
    """Each token is the time at which it was written."""
    for _ in range(state.get("tokens", 0)):
        await asyncio.sleep(0.01)
        get_stream_writer()(time.monotonic())
    if seconds := state.get("seconds"):
        get_stream_writer()("waiting")
        await asyncio.sleep(seconds)
    return state


def variable_of(saver: str) -> str:
    return f"BENCH_{saver.upper()}"


@contextlib.asynccontextmanager
async def opened(saver: str, place: str) -> AsyncIterator[Any]:
    async with SAVERS[saver].from_conn_string(place) as checkpointer:
        await checkpointer.setup()
        yield StateGraph(Task).add_node(node).set_entry_point("node").compile(checkpointer)


def _serve(saver: str) -> None:
    remote_graph(lambda: opened(saver, os.environ[variable_of(saver)]), graph_id=saver)


# Every study's worker imports this package, and only this study's has the databases.
for _saver in SAVERS:
    if variable_of(_saver) in os.environ:
        _serve(_saver)
