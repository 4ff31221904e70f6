"""Sends all of a process's commands over one connection, in order, and again after a reconnect."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from redis import exceptions

from amaze.redis.resp import Argument, Connection
from amaze.redis.scripts import Script

_PASSING_ERRORS = (exceptions.NoScriptError, exceptions.ReadOnlyError, exceptions.MasterDownError)
_PASSING_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS")


class CommandQueue:
    """The commands that Redis has yet to answer. Only the I/O thread may use it."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, caller: Callable[[], tuple[Argument, ...]]
    ) -> None:
        """`caller` gives the arguments that every script takes first."""
        self._loop = loop
        self._caller = caller
        self._connection: Connection | None = None
        self._unanswered: dict[asyncio.Future[Any], tuple[Script | None, tuple[Argument, ...]]] = {}

    def run(self, script: Script | None, *args: Argument) -> asyncio.Future[Any]:
        """Send a script. Cancelling the future withdraws the script, unless it has been sent."""
        reply = self._loop.create_future()
        self._unanswered[reply] = script, args
        self._send(reply)
        return reply

    def execute(self, *command: Argument) -> asyncio.Future[Any]:
        """Send a plain command, which must be safe to repeat."""
        return self.run(None, *command)

    def attach(self, connection: Connection | None) -> None:
        """Send every unanswered command over a new connection. With None, hold them until then."""
        self._connection = connection
        for reply in list(self._unanswered):
            if reply.done():
                del self._unanswered[reply]
            else:
                self._send(reply)

    def _send(self, reply: asyncio.Future[Any]) -> None:
        if self._connection:
            script, args = self._unanswered[reply]
            command = ("EVALSHA", script.sha, 0, *self._caller(), *args) if script else args
            try:
                self._connection.send(command, functools.partial(self._on_reply, reply))
            except exceptions.DataError as error:
                del self._unanswered[reply]
                reply.set_exception(error)

    def _on_reply(self, reply: asyncio.Future[Any], value: Any) -> None:
        """Raising here closes the connection, so the command is sent again on the next one."""
        script, args = self._unanswered[reply]
        failed = isinstance(value, Exception)
        if failed and _will_pass(value):
            raise value
        if not failed and script and script.echoes and not _starts_with(value, args[0]):
            raise exceptions.ConnectionError("a reply belongs to another command")
        del self._unanswered[reply]
        if not reply.done():
            (reply.set_exception if failed else reply.set_result)(value)


def _starts_with(reply: Any, argument: Argument) -> bool:
    return isinstance(reply, list) and reply[:1] == [str(argument).encode()]


def _will_pass(error: Exception) -> bool:
    """Whether the server, rather than the command, is at fault."""
    return (
        isinstance(error, _PASSING_ERRORS)
        or not isinstance(error, exceptions.ResponseError)
        or str(error).startswith(_PASSING_REPLIES)
    )
