"""What batches gain and what encryption costs. The two sides of each ratio take turns."""

import asyncio
import os
import random
import secrets
import statistics
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

from langgraph.graph import START

from amaze import remote
from benchmarks.growth import nodes, rig
from benchmarks.growth.figure import Figure
from benchmarks.growth.rig import Text
from benchmarks.targets import Target

_EMBEDDING = "benchmarks.growth.embedding"
_CALLERS = 64
_WORDS = "how do ants bats bees and salmon find their way home by the sun stars or smell"


def batches() -> Iterator[Figure]:
    choose = random.Random(0)
    texts = [" ".join(choose.choices(_WORDS.split(), k=choose.randint(8, 16))) for _ in range(256)]
    with rig.started() as stand:
        # The first start may have to download the model.
        stand.cluster.start_worker(
            _EMBEDDING, queues="embedding.in_turn", concurrency=1, timeout=600
        )
        stand.cluster.start_worker(_EMBEDDING, queues="embedding.on_threads,embedding.in_batches")
        calls = [
            remote(
                _embed, graph_id="embedding", name=name, serve=False, broker_url=stand.cluster.url
            )
            for name in ("in_turn", "on_threads", "in_batches")
        ]
        _, *rounds = [[asyncio.run(_rate(call, texts)) for call in calls] for _ in range(6)]
    in_turn, on_threads, in_batches = zip(*rounds, strict=True)
    yield Figure("Embedding in batches", statistics.median(in_batches), "texts/s")
    for title, rates in (("one call at a time", in_turn), ("a thread for each call", on_threads)):
        yield Figure(f"  with {title}", statistics.median(rates), "texts/s")
        ratios = (together / alone for together, alone in zip(in_batches, rates, strict=True))
        yield Figure("    batches over that", statistics.median(ratios), "x")


async def _embed(text: str) -> list[float]:
    raise NotImplementedError


async def _rate(call: Any, texts: list[str]) -> float:
    left, began = iter(texts), time.perf_counter()

    async def keep_calling() -> None:
        for text in left:
            await call(text)

    await asyncio.gather(*(keep_calling() for _ in range(_CALLERS)))
    return len(texts) / (time.perf_counter() - began)


def encryption() -> Iterator[Figure]:
    # A namespace for each side keeps its calls to its own worker.
    sides = [
        {"AMAZE_NAMESPACE": name, "AMAZE_ENCRYPTION_KEYS": keys}
        for name, keys in (("clear", ""), ("sealed", secrets.token_urlsafe(32)))
    ]
    with rig.started() as stand, mock.patch.dict(os.environ):
        for side in sides:
            stand.cluster.start_worker(nodes.__name__, env=side)
        graph = stand.builder(Text, "revise").add_edge(START, "revise").compile()
        for title, size, hops, target in (
            ("A hop with encryption, over one without", 10, 100, Target(1.1)),
            ("  with 1 MB each way", rig.MB, 10, None),
        ):
            _, *ratios = [asyncio.run(_ratio(graph, size, sides, hops)) for _ in range(16)]
            yield Figure(title, statistics.median(ratios), "x", target)


async def _ratio(graph: Any, size: int, sides: list[dict[str, str]], hops: int) -> float:
    """The second side's median hop over the first's. They take turns, hop by hop."""
    times: list[list[float]] = [[], []]
    for _ in range(hops):
        for side, taken in zip(sides, times, strict=True):
            os.environ.update(side)
            state = {"text": secrets.token_hex(4).ljust(size, "x")}  # No worker has it yet.
            began = time.perf_counter()
            await graph.ainvoke(state)
            taken.append(time.perf_counter() - began)
    first, second = map(statistics.median, times)
    return second / first
