"""The graph under load: a local node, a remote one, a question, and a sync local node."""

import asyncio
import operator
import os
import random
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.config import get_stream_writer
from langgraph.types import interrupt

from amaze import AmazeGraph, current_call, remote_graph, remote_node
from chaos import ledger

GRAPH_ID = "chaos"
WORK_QUEUE = f"{GRAPH_ID}.work"
POSTGRES_VARIABLE = "CHAOS_POSTGRES"
CHUNKS = 4


class State(TypedDict):
    log: Annotated[list[str], operator.add]


async def _stream(node: str, longest_pause: float) -> State:
    for number in range(CHUNKS):
        get_stream_writer()((node, number))
        await asyncio.sleep(random.uniform(0, longest_pause))
    return {"log": [node]}


async def plan(state: State) -> State:
    return await _stream("plan", 0.1)


@remote_node(graph_id=GRAPH_ID)
async def work(state: State) -> State:
    call = current_call()
    ledger.note("work", state["log"][0], call.worker)
    return await _stream("work", 0.4)


def ask(state: State) -> State:
    return {"log": [interrupt("first?"), interrupt("second?")]}


def finish(state: State) -> State:
    for number in range(CHUNKS):
        get_stream_writer()(("finish", number))
        time.sleep(random.uniform(0, 0.05))
    return {"log": ["finish"]}


class _NotingSaver(AsyncPostgresSaver):
    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Each attempt begins by reading its thread. The worker's own probe is no attempt."""
        if "chaos_run" in config["configurable"] and current_call().attempt > 1:
            ledger.note("takeover", config["configurable"]["chaos_run"])
        return await super().aget_tuple(config)


@remote_graph(graph_id=GRAPH_ID)
async def graph() -> AsyncIterator[Any]:
    builder = AmazeGraph(State, graph_id=GRAPH_ID)
    builder.add_node(plan).remote_node(work).add_sequence([ask, finish])
    builder.set_entry_point("plan").add_edge("plan", "work").add_edge("work", "ask")
    async with _NotingSaver.from_conn_string(os.environ[POSTGRES_VARIABLE]) as saver:
        await saver.setup()
        yield builder.compile(saver)
