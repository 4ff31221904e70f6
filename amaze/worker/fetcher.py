"""Pops a worker's messages, as many at once as it has room for, and sets aside what is no call."""

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from amaze.redis import connection
from amaze.redis import scripts
from amaze.redis.client import TICK, PeriodicTask, Link, log
from amaze.redis.resp import Connection
from amaze.protocol import message
from amaze.protocol.message import ForeignMessage

_STEPS = (0, 3, 6, 9)
_PRIORITY_MARK = "\x06\x16"
_WAIT = 1
_NARROW_WAIT = 0.05
_KEPT_BYTES = 4096


class Capacity(NamedTuple):
    calls: int
    only: Collection[str] | None = None
    """The queues that may use it, if not all."""


class Delivery(NamedTuple):
    link: Link
    queue: str
    list_name: bytes
    entry: bytes
    envelope: dict[str, Any]

    @property
    def call_id(self) -> str:
        return str(self.envelope["headers"]["id"])

    def hand_back(self) -> None:
        """From any thread, put the message back at the front of its queue."""
        self.link.soon(self.link.run, scripts.HAND_BACK, self.list_name, self.entry)

    def reject(self, reason: str) -> None:
        """From any thread, set the message aside and fail its call."""
        self.link.soon(_reject, self.link, self.entry, ForeignMessage(reason, self.call_id))


class Fetcher(PeriodicTask):
    def __init__(
        self,
        link: Link,
        consuming: Callable[[], list[str]],
        room: Callable[[], Capacity],
        deliver: Callable[[list[Delivery]], None],
    ) -> None:
        self._link = link
        self._consuming = consuming
        self._room = room
        self._deliver = deliver
        self._connection: Connection | None = None
        self._popping = False
        self._silent_ticks = 0
        self._turn = 0
        self._suspects: set[str] = set()
        self._non_lists: set[str] = set()

    def wake(self) -> None:
        """From any thread, when there may be more room."""
        if not self._popping:
            self._link.soon(self._pop)

    async def tick(self, *, resync: bool) -> None:
        self._silent_ticks += 1
        if self._suspects:
            await self._find_non_lists()
        if self._connection and self._silent_ticks * TICK > _WAIT + connection.TIMEOUT:
            self._connection.close()
        if self._connection is None or self._connection.failure.done():
            self._connection = await self._link.connect()
            self._popping = False
        self._pop()

    async def _find_non_lists(self) -> None:
        """One key of another type fails a pop from all lists, so leave it out while it stays."""
        suspects = set(self._suspects)
        found = {key.decode() for key in await self._link.run(scripts.NON_LISTS, *suspects)}
        for key in found - self._non_lists:
            log.error("The key %r is not a list, so no calls can wait in it. Delete it.", key)
        self._suspects -= suspects - found
        self._non_lists = found

    def _pop(self) -> None:
        if self._popping or self._connection is None:
            return
        self._silent_ticks = 0
        room = self._room()
        queues = [q for q in self._consuming() if room.only is None or q in room.only]
        if not room.calls or not queues:
            return
        self._turn = (self._turn + 1) % len(queues)
        lists = _lists(tuple(queues), self._turn)
        if self._non_lists and not (lists := [key for key in lists if key not in self._non_lists]):
            return
        self._popping = True
        wait = _WAIT if room.only is None else _NARROW_WAIT
        command = ("BLMPOP", wait, len(lists), *lists, "RIGHT", "COUNT", room.calls)
        self._connection.send(command, self._on_popped)

    def _on_popped(self, popped: Any) -> None:
        if isinstance(popped, Exception):
            if str(popped).startswith("WRONGTYPE"):
                self._suspects.update(_lists(tuple(self._consuming()), 0))
            _warn_refused(str(popped))
            raise popped  # That closes the connection, and the next tick opens another.
        self._popping = False
        if popped:
            self._sort_out(*popped)
        self._pop()

    def _sort_out(self, list_name: bytes, entries: list[bytes]) -> None:
        queue = list_name.decode().partition(_PRIORITY_MARK)[0]
        deliveries = []
        for entry in entries:
            try:
                envelope = message.parse(entry, queue)
            except ForeignMessage as foreign:
                _reject(self._link, entry, foreign)
            else:
                deliveries.append(Delivery(self._link, queue, list_name, entry, envelope))
        if self._room().calls and queue in self._consuming():
            self._deliver(deliveries)
        else:
            for delivery in reversed(deliveries):
                delivery.hand_back()


@functools.lru_cache(maxsize=1024)
def _lists(queues: tuple[str, ...], first: int) -> list[str]:
    """kombu's lists for the queues, by priority and then in turn."""
    queues = queues[first:] + queues[:first]
    return [f"{q}{_PRIORITY_MARK}{step}" if step else q for step in _STEPS for q in queues]


@functools.lru_cache(maxsize=16)
def _warn_refused(reason: str) -> None:
    if reason.startswith(("User ", "No permissions")):
        log.error("The broker refuses to give this worker its calls: %s", reason)


def _reject(link: Link, entry: bytes, foreign: ForeignMessage) -> None:
    log.warning("%s It was moved to the list amaze:rejected.", foreign)
    call_id = foreign.call_id.encode(errors="replace")[:_KEPT_BYTES]
    link.run(scripts.REJECT, entry[:_KEPT_BYTES], call_id, str(foreign))
