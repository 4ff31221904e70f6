"""Tells whether the handlers' event loop still turns, for the readiness probe."""

import asyncio
import time
from collections.abc import Callable

from amaze.redis.periodic import PeriodicTask

_BLOCKED_AFTER = 5


class LoopPulse(PeriodicTask):
    """Keeps one callback on its way through the loop. `loop` gives None while there is none."""

    def __init__(self, loop: Callable[[], asyncio.AbstractEventLoop | None]) -> None:
        self._loop = loop
        self._sent_at: float | None = None

    @property
    def is_blocked(self) -> bool:
        sent_at = self._sent_at
        return sent_at is not None and time.monotonic() - sent_at > _BLOCKED_AFTER

    async def tick(self, *, resync: bool) -> None:
        if self._sent_at is None and (loop := self._loop()):
            self._sent_at = time.monotonic()
            loop.call_soon_threadsafe(self._arrive)

    def _arrive(self) -> None:
        self._sent_at = None
