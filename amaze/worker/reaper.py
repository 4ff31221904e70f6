"""Clears away what dead drivers left in Redis: their inboxes, and their calls that limits hold."""

from collections.abc import Iterable

from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.periodic import PeriodicTask

_TICKS_BETWEEN_ROUNDS = 4
_MAX_PAGES = 100
"""Of one queue's held calls in one round."""


class Reaper(PeriodicTask):
    """Every worker has one. Redis gives each dead process to just one of them at a time."""

    def __init__(self, client: BrokerClient, limited_queues: Iterable[str]) -> None:
        self._commands = client.commands
        self._next_page = dict.fromkeys(limited_queues, 0)
        self._ticks = 0

    async def tick(self, *, resync: bool) -> None:
        self._ticks += 1
        if self._ticks % _TICKS_BETWEEN_ROUNDS:
            return
        for queue in self._next_page:
            await self._clear_held(queue)
        for process in await self._commands.run(scripts.DEAD):
            page = "+"
            while page:
                page = await self._commands.run(scripts.CLEAR_INBOX, process, page)

    async def _clear_held(self, queue: str) -> None:
        """Look at the next page, and go on for as long as that finds orphans."""
        for _ in range(_MAX_PAGES):
            page = self._commands.run(scripts.CLEAR_HELD, queue, self._next_page[queue])
            discarded, self._next_page[queue] = await page
            if not discarded:
                return
