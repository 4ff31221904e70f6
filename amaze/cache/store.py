"""Outcomes of nodes with a `cache_ttl`, kept under the question that they answer."""

import asyncio
import functools
import math
from concurrent.futures import Future
from typing import Any

from pydantic_core import to_json

from amaze.runlog import format as keys
from amaze.runlog.preview import preview
from amaze.redis.client import TICK, PeriodicTask, Link

_LOOK_UP, _REMEMBER, _DECLARE = map(keys.script, ("look_up", "remember", "declare"))
_DECLARE_EVERY = 5


class Cache:
    """A driver's view. Any thread may use it, and its futures never fail."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._used: dict[str, Future[bool]] = {}

    def is_used(self, queue: str) -> Future[bool]:
        """Redis is asked once. After that each outcome tells, so other nodes pay nothing."""
        if queue not in self._used:
            self._used[queue] = self._link.submit(self._is_declared(queue))
        return self._used[queue]

    def note(self, queue: str, *, used: bool) -> None:
        self._used[queue] = _YES if used else _NO

    def look_up(self, queue: str, question: str) -> Future[bytes | None]:
        return self._link.submit(self._look_up(queue, question))

    def remember(
        self, queue: str, question: str, terms: tuple[str, float], outcome: bytes, update: object
    ) -> None:
        version, ttl = terms
        entry = (keys.VERSION, queue, question, version, math.ceil(ttl * 1000), outcome)
        self._link.submit(self._try("EVAL", _REMEMBER, 0, *entry, to_json(preview(update))))

    async def _is_declared(self, queue: str) -> bool:
        return bool(await self._try("EXISTS", f"amaze:cached:{queue}"))

    async def _look_up(self, queue: str, question: str) -> bytes | None:
        entry = await self._try("EVAL", _LOOK_UP, 0, queue, question)
        return entry[1] if entry and entry[0] == b"%d" % keys.VERSION else None

    async def _try(self, *command: Any) -> Any:
        (reply,) = await asyncio.gather(self._link.execute(*command), return_exceptions=True)
        return None if isinstance(reply, BaseException) else reply


class Declaration(PeriodicTask):
    """A worker's duty: to say under which version drivers find its nodes' entries.

    While workers of two versions serve a node, each is in turn the one that is looked up.
    """

    def __init__(self, link: Link, nodes: dict[str, tuple[str, float] | None]) -> None:
        self._link = link
        self._nodes = nodes
        self._ticks = 0

    async def tick(self, *, resync: bool) -> None:
        if resync or self._ticks % int(_DECLARE_EVERY / TICK) == 0:
            commands: list[Any] = [
                ("EVAL", _DECLARE, 0, queue, *terms) if terms else ("DEL", f"amaze:cached:{queue}")
                for queue, terms in self._nodes.items()
            ]
            replies = [self._link.execute(*command) for command in commands]
            await asyncio.gather(*replies, return_exceptions=True)
        self._ticks += 1


@functools.lru_cache(maxsize=16)
def on(link: Link) -> Cache:
    return Cache(link)


def _settled(value: bool) -> Future[bool]:
    future: Future[bool] = Future()
    future.set_result(value)
    return future


_YES, _NO = _settled(True), _settled(False)
