"""The graph that the study of `amaze serve` streams."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_stream_writer
from langgraph.graph import StateGraph

from amaze import remote_graph


class Ticking(TypedDict):
    gate: str
    ticks: int


async def tick(state: Ticking) -> dict[str, int]:
    """Streams a number each second for as long as the file `gate` exists."""
    ticks = 0
    while Path(state["gate"]).exists():
        get_stream_writer()(ticks)
        ticks += 1
        await asyncio.sleep(1)
    return {"ticks": ticks}


@remote_graph(graph_id="ticking")
async def ticking() -> AsyncIterator[Any]:
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        yield StateGraph(Ticking).add_node(tick).set_entry_point("tick").compile(saver)
