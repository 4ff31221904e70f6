"""Celery as one would write it by hand: a thread for each call waits in `apply_async().get()`."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from langgraph.graph import StateGraph

from amaze.local.cluster import Cluster
from benchmarks.contenders.contender import SLOTS, TIMEOUT, Builder, Contender
from benchmarks.contenders.launch import running_worker
from benchmarks.workers.plain_celery import create_app


@asynccontextmanager
async def start() -> AsyncIterator[Contender]:
    with (
        Cluster() as cluster,
        running_worker("benchmarks.workers.plain_celery", cluster, str(SLOTS)),
        create_app(cluster.url) as app,
        # Last, so that the threads get their results while there is still a worker.
        ThreadPoolExecutor(SLOTS) as threads,
    ):

        def call_and_wait(node: str, state: Any) -> Any:
            return app.tasks[node].apply_async([state]).get(timeout=TIMEOUT)

        def builder(schema: type[Any], node: str) -> Builder:
            async def call(state: Any) -> Any:
                return await asyncio.wrap_future(threads.submit(call_and_wait, node, state))

            return StateGraph(schema).add_node(node, call)

        yield Contender(builder, cluster.url)
