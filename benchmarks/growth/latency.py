"""The time that one call adds, as a user meets it: sync and async, in an agent, and over a link."""

import asyncio
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

from langchain.agents import create_agent
from langgraph.graph import StateGraph

from amaze import AmazeGraph, remote
from benchmarks.growth import link, nodes, parts, rig
from benchmarks.growth.figure import Figure
from benchmarks.growth.rig import Text

_PAIRS = 1000
_WARM_UP = 20

Timer = Callable[[Any], float]


def calls() -> Iterator[Figure]:
    with rig.started() as stand, mock.patch.dict(os.environ, AMAZE_BROKER_URL=stand.cluster.url):
        stand.cluster.start_worker(nodes.__name__, parts.__name__)
        graphs = _graphs(nodes.revise_sync, stand.cluster.url)
        yield from _compared("invoke with a sync handler", _sync, graphs)
        with asyncio.Runner() as runner:
            graphs = _graphs(nodes.revise, stand.cluster.url)
            timer = partial(_async, runner, {"text": ""})
            yield from _compared("ainvoke with an async handler", timer, graphs)

            tool = parts.TARGETS["tool"]
            proxy = remote(tool, graph_id="growth", name="tool", serve=False)
            agents = [create_agent(parts.CallsTool(), [each]) for each in (tool, proxy)]
            timer = partial(_async, runner, {"messages": "Go"})
            yield from _compared("create_agent with one tool call", timer, agents)


def links() -> Iterator[Figure]:
    """The driver and the worker each reach the broker over the link."""
    for milliseconds, pairs in ((1, 300), (20, 100)):
        with rig.started() as stand, link.delayed(stand.cluster.url, milliseconds / 1000) as url:
            stand.cluster.start_worker(nodes.__name__, env={"AMAZE_BROKER_URL": url})
            graphs = _graphs(nodes.revise_sync, url)
            title = f"invoke, with a round trip of {milliseconds} ms to the broker"
            yield from _compared(title, _sync, graphs, pairs)
            asyncio.run(graphs[1].builder.aclose())


def _graphs(handler: Any, url: str) -> list[Any]:
    """The one-node graph in plain LangGraph, and with its node remote."""
    local = StateGraph(Text).add_node(handler)
    moved = AmazeGraph(Text, graph_id="growth", broker_url=url).remote_node(handler.__name__)
    return [builder.set_entry_point(handler.__name__).compile() for builder in (local, moved)]


def _compared(title: str, timer: Timer, graphs: list[Any], pairs: int = _PAIRS) -> Iterator[Figure]:
    local, moved = graphs
    times = [(timer(local), timer(moved)) for _ in range(_WARM_UP + pairs)][_WARM_UP:]
    own, ours = ([seconds * 1000 for seconds in side] for side in zip(*times, strict=True))
    yield Figure(title, statistics.median(ours), "ms")
    yield Figure("  at p99", statistics.quantiles(ours, n=100)[-1], "ms")
    yield Figure("  added to local", statistics.median(ours) - statistics.median(own), "ms")


def _sync(graph: Any) -> float:
    began = time.perf_counter()
    graph.invoke({"text": ""})
    return time.perf_counter() - began


def _async(runner: asyncio.Runner, input: Any, graph: Any) -> float:
    async def run() -> float:
        began = time.perf_counter()
        await graph.ainvoke(input)
        return time.perf_counter() - began

    return runner.run(run())
