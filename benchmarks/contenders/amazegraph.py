"""AmazeGraph with its defaults, and one worker."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import amaze
from amaze.local.cluster import Cluster
from benchmarks.contenders.contender import SLOTS, Builder, Contender


@asynccontextmanager
async def start() -> AsyncIterator[Contender]:
    async with AsyncExitStack() as stack:
        cluster = stack.enter_context(Cluster())
        cluster.start_worker(
            "benchmarks.workers.amazegraph",
            queues=["bench.increment", "bench.wait", "bench.speak"],
            concurrency=SLOTS,
        )

        def builder(schema: type[Any], node: str) -> Builder:
            graph = amaze.AmazeGraph(schema, graph_id="bench", broker_url=cluster.url)
            stack.push_async_callback(graph.aclose)
            graph.remote_node(node)
            return graph

        yield Contender(builder, cluster.url, streams=True)
