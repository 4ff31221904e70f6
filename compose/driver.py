"""The driver of the Compose stack: runs the demo's graph, and counts each worker's calls."""

import asyncio
import os
from collections import Counter

from amaze.local.demo.graph import build_graph

QUESTION = "How do ants, bats, bees, beetles, salmon and turtles find their way?"
RUNS = 20

graph = build_graph(os.environ["AMAZE_BROKER_URL"])
calls = Counter()


async def ask():
    async for mode, chunk in graph.astream(
        {"question": QUESTION}, stream_mode=["custom", "values"]
    ):
        if mode == "custom":
            calls[chunk["worker"]] += 1
        else:
            state = chunk
    return state["report"]


async def main():
    reports = await asyncio.gather(*(ask() for _ in range(RUNS)))
    print(f"{QUESTION}\n{reports[0]}\n\nCalls in {RUNS} runs:")
    for worker, count in sorted(calls.items()):
        print(f"{count:5}  {worker}")


asyncio.run(main())
