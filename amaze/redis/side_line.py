"""A connection beside a client's own three, for commands that would hold up all others."""

import asyncio
from typing import TYPE_CHECKING, Any

from amaze.redis import connection
from amaze.redis.commands import CommandQueue
from amaze.redis.periodic import RECONNECT_DELAY
from amaze.redis.resp import Argument

if TYPE_CHECKING:
    from amaze.redis.client import BrokerClient

_MAX_FAILED_CONNECTS = 10


class SideLine:
    """Connects on first use, and again for as long as a command waits. For the I/O thread."""

    def __init__(self, client: "BrokerClient") -> None:
        self._client = client
        self._commands = CommandQueue(client.io.loop, client.address)
        self._keeper: asyncio.Task[None] | None = None

    def execute(self, *command: Argument) -> asyncio.Future[Any]:
        """Send a plain command, which must be safe to repeat."""
        if self._keeper is None or self._keeper.done():
            self._keeper = self._client.io.spawn(self._stay_connected())
        return self._commands.execute(*command)

    async def _stay_connected(self) -> None:
        failed_connects = 0
        while not self._commands.is_idle:
            # In an outage, commands wait as the client's own do.
            if not self._client.is_down:
                try:
                    opened = await self._client.connect()
                except connection.FAILURES as error:
                    if (failed_connects := failed_connects + 1) >= _MAX_FAILED_CONNECTS:
                        self._commands.fail_all(connection.unavailable(self._client.address, error))
                else:
                    failed_connects = 0
                    self._commands.attach(opened)
                    await asyncio.wait([opened.failure])
            self._commands.attach(None)
            await asyncio.sleep(RECONNECT_DELAY)
