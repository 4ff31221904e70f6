"""The two ways to wait for a call's events. Nothing else differs between sync and async runs."""

import asyncio
import contextlib
import queue
from collections import deque
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from amaze.driver.handle import Event
from amaze.redis.wakeups import Wakeups

T = TypeVar("T")

_BURST = 64


class BlockingEventQueue:
    """Its `get` blocks the thread and never suspends, so `run_blocking` can drive its caller."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.put = self._events.put

    async def get(self, timeout: float | None) -> Event | None:
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            return None

    async def wait(self, future: Future[T], timeout: float) -> T | None:
        with contextlib.suppress(TimeoutError):
            return future.result(timeout)
        return None


class AsyncEventQueue:
    def __init__(self, wakeups: Wakeups) -> None:
        self._wakeups = wakeups
        self._loop = asyncio.get_running_loop()
        self._events: deque[Event] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._woken: asyncio.Future[None] | None = None
        self._taken = 0

    def put(self, event: Event) -> None:
        """From the link's thread."""
        self._events.append(event)
        if (waiter := self._waiter) is not self._woken and waiter:
            self._woken = waiter
            self._wakeups.add(self._loop, _wake, waiter)

    async def get(self, timeout: float | None) -> Event | None:
        self._taken += 1
        if self._taken % _BURST == 0:
            await asyncio.sleep(0)  # A flood of tokens must not starve the stream's reader.
        if not self._events:
            waiter = self._waiter = self._loop.create_future()
            if not self._events:
                timer = None if timeout is None else self._loop.call_later(timeout, _wake, waiter)
                try:
                    await waiter
                finally:
                    if timer:
                        timer.cancel()
        return self._events.popleft() if self._events else None

    async def wait(self, future: Future[T], timeout: float) -> T | None:
        if not future.done():
            await asyncio.wait([asyncio.wrap_future(future)], timeout=timeout)
        return future.result() if future.done() else None


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking conversation was suspended")
