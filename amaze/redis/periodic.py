"""Background work that a `BrokerClient` drives on its I/O thread."""

import asyncio
import time
from collections.abc import Awaitable
from typing import NamedTuple, TypeVar

from amaze import settings
from amaze.errors import BrokerUnavailable
from amaze.protocol.inbox import InboxMessage
from amaze.redis import connection

T = TypeVar("T")

TICK = 0.5
RECONNECT_DELAY = 0.2

_HOPELESS_AFTER = 2


class Outage(NamedTuple):
    error: BrokerUnavailable
    lasting: float
    hopeless: bool
    """The broker was never reached, or refuses this client, so the URL is probably wrong."""

    def ends_wait(self, began: float) -> bool:
        """Whether to give up on what has waited since `began`, by `time.monotonic()`."""
        limit = _HOPELESS_AFTER if self.hopeless else settings.broker_timeout()
        # A wait that begins late in a long outage still gets a moment to see Redis return.
        return self.lasting >= limit and time.monotonic() - began >= min(limit, _HOPELESS_AFTER)


class PeriodicTask:
    async def tick(self, *, resync: bool) -> None:
        """Called each `TICK` while Redis answers. With `resync`, Redis may have lost writes."""

    def receive(self, message: InboxMessage) -> None:
        """Called for every message in the process's inbox, whoever it is for."""

    def unreachable(self, outage: Outage) -> None:
        """Called after each failure to connect, and after each tick of this task that raised."""

    def flush(self) -> None:
        """Send now what would wait for the next tick, as the client may be about to close."""


async def in_time(work: Awaitable[T]) -> T:
    """Await `work`, counting ticks and not seconds: time under a held GIL is not Redis's fault."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(int(connection.TIMEOUT / TICK)):
            if (await asyncio.wait([task], timeout=TICK))[0]:
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
