"""Larger states, longer histories, and one document sent to many calls."""

import os
import statistics
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState, StateGraph

from amaze.protocol import codec
from benchmarks.growth import nodes, rig
from benchmarks.growth.figure import Figure
from benchmarks.growth.rig import MB, FanOut, Peak, Text
from benchmarks.targets import Target

_TURNS = 41


def state() -> Iterator[Figure]:
    """The text goes to the worker, and a changed one comes back."""
    with rig.started() as stand:
        worker = stand.start_worker()
        graph = stand.builder(Text, "revise").set_entry_point("revise").compile()
        graph.invoke({"text": ""})
        for title, size in (("10 kB", 10 * 1024), ("1 MB", MB), ("20 MB", 20 * MB)):
            peaks = {"driver": Peak(os.getpid()), "worker": Peak(worker.pid)}
            call = partial(_revise_new_text, graph, size)
            call()
            rises = {side: peak.megabytes() for side, peak in peaks.items()}
            yield Figure(f"A call with {title} each way", rig.median_ms(call, 7), "ms")
            for side, rise in rises.items():
                target = Target(5 * size / MB) if size == 20 * MB else None
                yield Figure(f"  the {side}'s peak rises by", rise, "MB", target)


def _revise_new_text(graph: Any, size: int) -> None:
    graph.invoke({"text": uuid.uuid4().hex.ljust(size, "x")})


def history() -> Iterator[Figure]:
    """Each run has one more message than the one before, and so is sent what that one was."""
    with rig.started() as stand:
        worker = stand.start_worker()
        remote = stand.builder(MessagesState, "reply").set_entry_point("reply").compile()
        local = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": []})
        plain = local.set_entry_point("reply").compile()
        remote.invoke({"messages": []})
        for length in (100, 1000):
            peak, messages = Peak(worker.pid), [_message() for _ in range(length)]
            size = len(codec.dump({"": messages}, to="", sharing=False).head)
            first = rig.median_ms(partial(remote.invoke, {"messages": messages}), 1)
            before, added = stand.traffic(), []
            for _ in range(_TURNS):
                state = {"messages": (messages := [*messages, _message()])}
                ours, own = (rig.median_ms(partial(g.invoke, state), 1) for g in (remote, plain))
                added.append(ours - own)
            moved = (stand.traffic() - before) / _TURNS
            is_judged, title = length == 1000, f"A turn after {length:,} messages"
            extra = statistics.median(added)
            yield Figure(
                f"{title}, beyond a local node", extra, "ms", Target(15) if is_judged else None
            )
            share = 100 * moved / size
            yield Figure("  it moves", share, "% of the input", Target(10) if is_judged else None)
            yield Figure("  the first turn, with nothing to reuse", first - own, "ms")
            yield Figure("  the worker's peak rises by", peak.megabytes(), "MB")


def _message() -> HumanMessage:
    return HumanMessage("word " * 100, id=str(uuid.uuid4()))


def unchanged_document() -> Iterator[Figure]:
    with rig.started() as stand:
        stand.start_worker()
        graph = stand.builder(Text, "skim").set_entry_point("skim").compile()
        call = partial(graph.invoke, {"text": "x" * 5 * MB})
        call()
        before = stand.traffic()
        yield Figure("Another call with the same 5 MB document", rig.median_ms(call, _TURNS), "ms")
        share = 100 * (stand.traffic() - before) / _TURNS / (5 * MB)
        yield Figure("  it moves", share, "% of the input", Target(10))


def shared_document() -> Iterator[Figure]:
    with rig.started() as stand:
        worker = stand.start_worker()
        graph = rig.fanning_out(stand.builder(FanOut, nodes.wait.__name__))
        before, peak = stand.info("memory")["used_memory"], Peak(worker.pid)
        seconds = rig.time_fan_out(graph, [{"seconds": 1, "document": "x" * 5 * MB}] * 500)
        used = (stand.info("memory")["used_memory_peak"] - before) / MB
        yield Figure("One 5 MB document to 500 calls of 1 s", seconds, "s")
        yield Figure("  Redis's peak rises by", used, "MB", Target(50))
        yield Figure("  the worker's peak rises by", peak.megabytes(), "MB")
