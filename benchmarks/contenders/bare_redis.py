"""The floor: a node pushes JSON to a list, and one subscription brings back all the replies.

Nothing is acknowledged, retried or logged, and an error never reaches the driver.
"""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from langgraph.graph import StateGraph
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from amaze.local.cluster import Cluster
from benchmarks.contenders.contender import Builder, Contender
from benchmarks.contenders.launch import running_worker
from benchmarks.workers.bare_redis import CALLS, REPLIES, connect


class Caller:
    def __init__(self, client: Redis) -> None:
        self._client = client
        self._ids = itertools.count()
        self._replies: dict[int, asyncio.Future[Any]] = {}

    def builder(self, schema: type[Any], node: str) -> Builder:
        async def call(state: Any) -> Any:
            call_id = next(self._ids)
            reply = self._replies[call_id] = asyncio.get_running_loop().create_future()
            await self._client.lpush(CALLS, json.dumps([call_id, node, state]))
            return await reply

        return StateGraph(schema).add_node(node, call)

    async def listen(self, subscription: PubSub) -> None:
        async for message in subscription.listen():
            call_id, update = json.loads(message["data"])
            reply = self._replies.pop(call_id)
            if not reply.cancelled():
                reply.set_result(update)


@asynccontextmanager
async def start() -> AsyncIterator[Contender]:
    with Cluster() as cluster, running_worker("benchmarks.workers.bare_redis", cluster):
        async with connect(cluster.url) as client, client.pubsub() as subscription:
            await subscription.subscribe(REPLIES)
            # Redis confirms a subscription, and drops what is published before that.
            await subscription.get_message(timeout=None)
            caller = Caller(client)
            listener = asyncio.create_task(caller.listen(subscription))
            try:
                yield Contender(caller.builder, cluster.url)
            finally:
                listener.cancel()
                await asyncio.wait([listener])
