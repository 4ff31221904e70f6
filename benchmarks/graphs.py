"""The graphs. Each has one node, and the contender decides where that runs."""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Send

from benchmarks.contenders.contender import Contender

Graph = CompiledStateGraph[Any]


class Counter(TypedDict):
    count: int


class FanOut(TypedDict):
    calls: int
    seconds: float
    finished: Annotated[int, operator.add]


class Speech(TypedDict):
    tokens: int
    pause: float


def hop(contender: Contender) -> Graph:
    return contender.builder(Counter, "increment").add_edge(START, "increment").compile()


def loop(contender: Contender, hops: int) -> Graph:
    async def go_on(state: Counter) -> str:
        return "increment" if state["count"] < hops else END

    builder = contender.builder(Counter, "increment").add_edge(START, "increment")
    return builder.add_conditional_edges("increment", go_on).compile()


def fan_out(contender: Contender) -> Graph:
    builder = contender.builder(FanOut, "wait")
    return builder.add_conditional_edges(START, _send_calls, ["wait"]).compile()


def speech(contender: Contender) -> Graph:
    return contender.builder(Speech, "speak").add_edge(START, "speak").compile()


async def _send_calls(state: FanOut) -> list[Send]:
    return [Send("wait", {"seconds": state["seconds"]}) for _ in range(state["calls"])]
