"""Many calls: what each costs the driver and Redis, running or waiting."""

import asyncio
import math
import os
import statistics
import time
from collections.abc import Iterator
from typing import Any, TypedDict
from unittest import mock

from langgraph.graph import StateGraph

from amaze import admin
from benchmarks.growth import nodes, rig
from benchmarks.growth.figure import Figure
from benchmarks.growth.rig import FanOut, Peak, Rig
from benchmarks.targets import Target


class Pause(TypedDict):
    seconds: float


def fan_out() -> Iterator[Figure]:
    with rig.started() as stand:
        stand.start_worker()
        remote = rig.fanning_out(stand.builder(FanOut, "wait"))
        local = rig.fanning_out(StateGraph(FanOut).add_node("wait", nodes.wait))
        rig.time_fan_out(remote, [{"seconds": 0}] * 100)
        for calls in (500, 5000):
            inputs, peak = [{"seconds": 0}] * calls, Peak(os.getpid())
            ours, own = (
                statistics.median(rig.time_fan_out(graph, inputs) for _ in range(3)) / calls * 1000
                for graph in (remote, local)
            )
            yield Figure(f"A fan-out of {calls:,}, for each call", ours, "ms")
            yield Figure("  of which LangGraph's own", own, "ms")
            yield Figure("  the driver's peak rises by", peak.megabytes(), "MB")


def waiting_calls() -> Iterator[Figure]:
    async def measure(stand: Rig, calls: int) -> float:
        graph = rig.fanning_out(stand.builder(FanOut, "wait", worker_wait=math.inf))
        run = asyncio.create_task(graph.ainvoke({"inputs": [{"seconds": 3600}] * calls}))
        while not any(node.depth >= calls - 1 for node in await survey(stand)):
            await asyncio.sleep(0.2)
        await asyncio.sleep(2)  # The run log's backlog is no part of waiting.
        rate = await asyncio.to_thread(commands_a_second, stand)
        run.cancel()
        await asyncio.wait([run])
        return rate

    async def survey(stand: Rig) -> list[admin.NodeStatus]:
        return await asyncio.to_thread(admin.nodes, stand.cluster.url)

    with rig.started() as stand:
        stand.start_worker(concurrency=1)
        for calls in (1000, 10_000):
            rate = asyncio.run(measure(stand, calls))
            yield Figure(f"{calls:,} calls waiting for one busy worker", rate, "commands/s")


def redis_cost() -> Iterator[Figure]:
    """Runs of one call each, 100 at once, with the run log and the append-only file."""

    async def load(graph: Any, runs: int) -> None:
        await graph.abatch([{"seconds": 0}] * runs, {"max_concurrency": 100})
        await graph.builder.aclose()

    with rig.started() as stand:
        stand.start_worker()
        graph, runs = stand.builder(Pause, "wait").set_entry_point("wait").compile(), 3000
        used, moved = stand.cpu_seconds(), stand.traffic()
        asyncio.run(load(graph, runs))
        cpu, traffic = (stand.cpu_seconds() - used) / runs, (stand.traffic() - moved) / runs
        yield Figure("Redis's CPU time for a call", cpu * 1e6, "µs", Target(125))
        yield Figure("  its traffic", traffic, "bytes")
        yield Figure("  so one Redis carries, worked out", 1 / cpu, "calls/s")


def run_log() -> Iterator[Figure]:
    """Means over spells longer than the log's batches, so that writing them counts."""

    async def spell(graph: Any, mode: str) -> float:
        with mock.patch.dict(os.environ, AMAZE_RUN_LOG=mode):
            began = time.perf_counter()
            for _ in range(250):
                await graph.ainvoke({"seconds": 0})
            return time.perf_counter() - began

    async def ratios(graph: Any) -> list[float]:
        return [await spell(graph, "on") / await spell(graph, "off") for _ in range(9)]

    with rig.started() as stand:
        stand.start_worker()
        graph = stand.builder(Pause, "wait").set_entry_point("wait").compile()
        added = statistics.median(asyncio.run(ratios(graph))) - 1
        yield Figure("The run log adds to a hop", added * 100, "%", Target(15))


def commands_a_second(stand: Rig, seconds: float = 3) -> float:
    """Those inside scripts count too."""
    before = stand.info("stats")["total_commands_processed"]
    time.sleep(seconds)
    return float(stand.info("stats")["total_commands_processed"] - before) / seconds
