"""What a call through `remote` costs beside a remote node's."""

import asyncio
import os
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from unittest import mock

from langgraph.graph import StateGraph

from amaze import AmazeGraph, remote
from benchmarks.growth import nodes, parts, rig
from benchmarks.growth.figure import Figure
from benchmarks.growth.rig import Text
from benchmarks.targets import Target

_ROUNDS = 41
_RUNS = 21

Node = Callable[[Any], Awaitable[Any]]


def calls() -> Iterator[Figure]:
    """The time that moving each kind of target adds to a one-node run, over that for the node."""
    with rig.started() as stand, mock.patch.dict(os.environ, AMAZE_BROKER_URL=stand.cluster.url):
        stand.cluster.start_worker(nodes.__name__, parts.__name__)
        moved = stand.builder(Text, "revise").set_entry_point("revise").compile()
        pairs = {"node": (_graph(nodes.revise), moved)}
        for kind, target in parts.TARGETS.items():
            proxy = remote(target, graph_id="growth", name=kind, serve=False)
            pairs[kind] = _graph(_using(target)), _graph(_using(proxy))
        rounds = asyncio.run(_rounds(pairs))
    yield Figure("A remote node adds", statistics.median(each["node"] for each in rounds), "ms")
    for kind in parts.TARGETS:
        ratio = statistics.median(each[kind] / each["node"] for each in rounds)
        yield Figure(f"A remote {kind} adds", ratio, "times that", Target(1))


def _graph(node: Node) -> Any:
    builder: StateGraph[Any] = AmazeGraph(Text, graph_id="growth")
    return builder.add_node("node", node).set_entry_point("node").compile()  # type: ignore[arg-type]


async def _rounds(pairs: dict[str, tuple[Any, Any]]) -> list[dict[str, float]]:
    """The kinds take turns, so that a busy spell hits them all alike. The first round warms up."""
    rounds = [
        {kind: await _ms(moved) - await _ms(local) for kind, (local, moved) in pairs.items()}
        for _ in range(_ROUNDS + 1)
    ]
    return rounds[1:]


async def _ms(graph: Any) -> float:
    async def once() -> float:
        began = time.perf_counter()
        await graph.ainvoke({"text": ""})
        return time.perf_counter() - began

    return statistics.median([await once() for _ in range(_RUNS)]) * 1000


def _using(target: Any) -> Node:
    call = getattr(target, "ainvoke", target)

    async def node(state: Any) -> None:
        await call(state["text"])

    return node
