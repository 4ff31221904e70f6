"""Keeps a worker listed on the queues that it consumes at the moment."""

import json
from collections.abc import Callable
from typing import Any

from amaze.protocol.codec import VERSION
from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.membership import Activity, WorkerStatus
from amaze.redis.periodic import PeriodicTask


class Heartbeat(PeriodicTask):
    def __init__(
        self,
        client: BrokerClient,
        status: Callable[[], WorkerStatus],
        activity: Callable[[], Activity],
        nodes: dict[str, dict[str, Any]],
        consuming: Callable[[], list[str]],
    ) -> None:
        self._client = client
        self._consuming = consuming
        self._status = status
        self._activity = activity
        self._nodes = nodes
        self._announced: tuple[WorkerStatus, Activity] | None = None
        self._entry = ""

    def announce(self) -> None:
        """From any thread, without waiting for the next tick."""
        self._client.io.submit(self.tick())

    async def tick(self, *, resync: bool = False) -> None:
        status, activity = self._status(), self._activity()
        if (status, activity) != self._announced:
            entry = {"version": VERSION, **status.to_entry(), "nodes": self._nodes}
            self._entry = json.dumps(entry | {"activity": vars(activity)})
            self._announced = status, activity
        queues = self._consuming()
        left = [queue for queue in self._nodes if queue not in queues]
        await self._client.commands.run(
            scripts.ANNOUNCE, self._entry, json.dumps(queues), json.dumps(left), status.build or ""
        )
