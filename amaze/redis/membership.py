"""Who serves which queue: what a worker announces, and how others read it."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from amaze import settings
from amaze.redis import connection
from amaze.redis import scripts
from amaze.redis.address import Address
from amaze.redis.client import PeriodicTask, Link, log
from amaze.protocol.codec import VERSION
from amaze.protocol.names import split_queue


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    pid: int
    pool: str
    concurrency: int


@dataclass(frozen=True)
class NodeStatus:
    queue: str
    graph_id: str
    node_name: str
    workers: tuple[WorkerStatus, ...]
    depth: int
    """Calls that wait, in the queue or held back by the node's limits."""
    oldest_wait: float | None
    """Seconds since the oldest of them was queued."""

    @classmethod
    def idle(cls, queue: str) -> "NodeStatus":
        """A node with no worker and no waiting call."""
        return cls(queue, *split_queue(queue), (), 0, None)


class Heartbeat(PeriodicTask):
    """Keeps a worker listed on the queues that it consumes at the moment."""

    def __init__(
        self,
        link: Link,
        worker: WorkerStatus,
        nodes: dict[str, dict[str, Any]],
        consuming: Callable[[], list[str]],
    ) -> None:
        self._link = link
        self._consuming = consuming
        self._nodes = list(nodes)
        self._entry = json.dumps({"version": VERSION, "worker": asdict(worker), "nodes": nodes})

    def announce(self) -> None:
        """From any thread, without waiting for the next tick."""
        self._link.submit(self.tick())

    async def tick(self, *, resync: bool = False) -> None:
        queues = self._consuming()
        left = [queue for queue in self._nodes if queue not in queues]
        await self._link.run(scripts.ANNOUNCE, self._entry, json.dumps(queues), json.dumps(left))


def survey(address: Address) -> list[NodeStatus]:
    """The nodes that have a live worker or waiting calls."""
    timeout_ms = scripts.timeout_ms(settings.worker_timeout())
    try:
        with connection.client(address) as client:
            return read_survey(client.eval(scripts.SURVEY.source, 0, "", 0, timeout_ms))
    except connection.FAILURES as error:
        raise connection.unavailable(address, error) from None


def check_broker(address: Address) -> None:
    """Fail if the broker cannot be used, and warn if it may evict calls."""
    survey(address)
    with contextlib.suppress(*connection.FAILURES), connection.client(address) as client:
        memory: Any = client.info("memory")
        if memory["maxmemory"] and memory["maxmemory_policy"] != "noeviction":
            log.warning(
                "The broker at %s evicts keys when it is full (%s), which can make a call run "
                "twice. Set its maxmemory-policy to noeviction.",
                address,
                memory["maxmemory_policy"],
            )


def read_survey(reply: Any) -> list[NodeStatus]:
    nodes = []
    for name, members, depth, oldest_ms in sorted(reply):
        workers = [WorkerStatus(**json.loads(member)["worker"]) for member in members]
        workers.sort(key=lambda worker: worker.name)
        if workers or depth:
            queue = name.decode()
            wait = oldest_ms / 1000 if oldest_ms >= 0 else None
            nodes.append(NodeStatus(queue, *split_queue(queue), tuple(workers), depth, wait))
    return nodes
