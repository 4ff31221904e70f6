"""Pops a worker's messages, as many at once as it has room for, and sets aside what is no call.

It takes the place of kombu's consumer, and runs on the I/O thread.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from amaze import settings
from amaze.protocol import keys, message
from amaze.protocol.message import ForeignMessage
from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.periodic import PeriodicTask
from amaze.redis.resp import Connection
from amaze.settings import log
from amaze.worker.slots import Slots

if TYPE_CHECKING:
    from amaze.worker.celery.consumer import Consumer

_WAIT = 1
_NARROW_WAIT = 0.05
"""A pop from only some queues ends sooner, as the others may have room at any moment."""
_KEPT_BYTES = 4096


class Delivery(NamedTuple):
    """A message that has been popped."""

    client: BrokerClient
    queue: str
    list_name: bytes
    entry: bytes
    envelope: dict[str, Any]

    @property
    def call_id(self) -> str:
        return str(self.envelope["headers"]["id"])

    def hand_back(self) -> None:
        """From any thread, put the message back at the front of its queue."""
        self.client.io.soon(self.client.commands.run, scripts.HAND_BACK, self.list_name, self.entry)

    def reject(self, reason: str) -> None:
        """From any thread, set the message aside and fail its call."""
        self.client.io.soon(_reject, self.client, self.entry, ForeignMessage(reason, self.call_id))


class Fetcher(PeriodicTask):
    def __init__(
        self,
        client: BrokerClient,
        consumer: "Consumer",
        slots: Slots,
        consuming: Callable[[], list[str]],
    ) -> None:
        self._client = client
        self._consumer = consumer
        self._slots = slots
        self._consuming = consuming
        self._connection: Connection | None = None
        self._popping = False
        self._turn = 0
        self._builds = (build, "") if (build := settings.build()) else ("",)
        """A worker that has a build also serves the drivers that have none."""
        self._suspects: set[str] = set()
        self._non_lists: set[str] = set()

    def wake(self) -> None:
        """From any thread, when there may be more room."""
        if not self._popping:
            self._client.io.soon(self._pop)

    async def tick(self, *, resync: bool) -> None:
        if self._suspects:
            await self._find_non_lists()
        if self._connection is None or self._connection.failure.done():
            self._connection = await self._client.connect()
            self._connection.blocks_for, self._popping = _WAIT, False
        self._pop()

    async def _find_non_lists(self) -> None:
        """One key of another type fails a pop from all lists, so leave it out while it stays."""
        suspects = set(self._suspects)
        found = {
            key.decode() for key in await self._client.commands.run(scripts.NON_LISTS, *suspects)
        }
        for key in found - self._non_lists:
            log.error("The key %r is not a list, so no calls can wait in it. Delete it.", key)
        self._suspects -= suspects - found
        self._non_lists = found

    def _pop(self) -> None:
        if self._popping or self._connection is None:
            return
        capacity = self._slots.capacity()
        queues = [q for q in self._consuming() if capacity.only is None or q in capacity.only]
        if not capacity.calls or not queues:
            return
        self._turn = (self._turn + 1) % (len(queues) * len(self._builds))
        lists = _lists(tuple(queues), self._builds, self._turn)
        if self._non_lists and not (lists := [key for key in lists if key not in self._non_lists]):
            return
        self._popping = True
        wait = _WAIT if capacity.only is None else _NARROW_WAIT
        command = ("BLMPOP", wait, len(lists), *lists, "RIGHT", "COUNT", capacity.calls)
        self._connection.send(command, self._on_popped)

    def _on_popped(self, popped: Any) -> None:
        if isinstance(popped, Exception):
            if str(popped).startswith("WRONGTYPE"):
                self._suspects.update(_lists(tuple(self._consuming()), self._builds, 0))
            _warn_refused(str(popped))
            raise popped  # That closes the connection, and the next tick opens another.
        self._popping = False
        if popped:
            self._sort_out(*popped)
        self._pop()

    def _sort_out(self, list_name: bytes, entries: list[bytes]) -> None:
        queue = keys.queue_of(list_name.decode())
        deliveries = []
        for entry in entries:
            try:
                envelope = message.parse(entry, queue)
            except ForeignMessage as foreign:
                _reject(self._client, entry, foreign)
            else:
                deliveries.append(Delivery(self._client, queue, list_name, entry, envelope))
        if self._slots.capacity().calls and queue in self._consuming():
            self._consumer.deliver(deliveries)
        else:
            for delivery in reversed(deliveries):
                delivery.hand_back()


@functools.lru_cache(maxsize=1024)
def _lists(queues: tuple[str, ...], builds: tuple[str, ...], first: int) -> list[str]:
    """kombu's lists for the queues, by priority. Within one, the queues take turns to be first."""
    pairs = [(queue, build) for queue in queues for build in builds]
    pairs = pairs[first:] + pairs[:first]
    return [keys.queue_list(q, step, build) for step in keys.PRIORITY_STEPS for q, build in pairs]


@functools.lru_cache(maxsize=16)
def _warn_refused(reason: str) -> None:
    if reason.startswith(("User ", "No permissions")):
        log.error("The broker refuses to give this worker its calls: %s", reason)


def _reject(client: BrokerClient, entry: bytes, foreign: ForeignMessage) -> None:
    log.warning("%s It was moved to the list %s.", foreign, keys.REJECTED)
    call_id = foreign.call_id.encode(errors="replace")[:_KEPT_BYTES]
    client.commands.run(scripts.REJECT, entry[:_KEPT_BYTES], call_id, str(foreign))
