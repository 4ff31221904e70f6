"""Runs lifespans on the handlers' event loop, from their start to their clean-up."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import Context
from typing import Any

from amaze.handlers import lifespans
from amaze.handlers.lifespans import Lifespan
from amaze.settings import log

_Leave = Callable[[], Awaitable[None]]

_ABORT_SECONDS = 3
"""For how long a start that was cancelled may take to end. A sync one cannot be cancelled."""


class RunningLifespans:
    """Starts the lifespans in order, and cleans up in reverse. Any thread may use it."""

    def __init__(self, declared: Sequence[Lifespan], loop: asyncio.AbstractEventLoop) -> None:
        self.started: Future[None] = Future()
        """Done once all have reached their `yield`, or one has failed."""
        self.ended: Future[None] = Future()
        self.error: BaseException | None = None
        """The first failure. Each has been logged."""
        self._loop = lifespans.loop = loop
        self._stop = asyncio.Event()
        loop.call_soon_threadsafe(self._begin, declared, context=Context())

    @property
    def is_warm(self) -> bool:
        return self.started.done() and self.error is None

    def stop(self) -> None:
        """Clean up, and wait for that."""
        self._loop.call_soon_threadsafe(self._end)
        if wait([self.started], _ABORT_SECONDS).done:
            self.ended.result()

    def _begin(self, declared: Sequence[Lifespan]) -> None:
        # One task for start and clean-up, as a task group or a cancel scope requires.
        self._task = self._loop.create_task(self._live(declared))

    def _end(self) -> None:
        self._stop.set()
        if not self.started.done():
            self._task.cancel()

    async def _live(self, declared: Sequence[Lifespan]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.ended.set_result, None)
            try:
                for name, context in declared:
                    stack.push_async_callback(self._leave, name, await _enter(context()))
            except BaseException as error:
                self._fail(f"The lifespan {name} failed to start.", error)
            self.started.set_result(None)
            try:
                if self.error is None:
                    await self._stop.wait()
            except asyncio.CancelledError as error:
                # A task group does this when one of its tasks fails, and its exit says why.
                self._fail("A lifespan was cancelled while its process took calls.", error)

    async def _leave(self, name: str, leave: _Leave) -> None:
        """The generator never sees another's error, so its clean-up needs no `finally`."""
        try:
            await leave()
        except BaseException as error:
            self._fail(f"The lifespan {name} failed after its yield.", error)

    def _fail(self, text: str, error: BaseException) -> None:
        if not (self._stop.is_set() and isinstance(error, asyncio.CancelledError)):
            log.error("%s", text, exc_info=error)
            self.error = error if self.error is None else self.error


async def _enter(context: Any) -> _Leave:
    """Enter a context manager of either kind, and return what leaves it."""
    stack = contextlib.AsyncExitStack()
    if isinstance(context, contextlib.AbstractAsyncContextManager):
        await stack.enter_async_context(context)
    else:
        stack.enter_context(context)
    return stack.aclose
