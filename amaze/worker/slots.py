"""How many more calls a worker may take: `-c`, with room for nested calls."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

_LARGEST_BATCH = 32
_LAG = 0.05


class Capacity(NamedTuple):
    calls: int
    only: Collection[str] | None = None
    """The queues whose calls may be taken, if not all."""


class Slots:
    """For any thread. `changed` is called when there may be more room."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self.changed: Callable[[], None] = lambda: None
        self._limit = limit
        self._lock = threading.Lock()
        self._taken = 0
        self._stalled = False
        self._oldest_unstarted = 0.0
        self._lenders: Counter[object] = Counter()
        """The attempts that wait for an inner call to one of this worker's own queues."""
        self._awaited: Counter[str] = Counter()

    def capacity(self) -> Capacity:
        with self._lock:
            behind = self._oldest_unstarted and time.monotonic() - self._oldest_unstarted > _LAG
            if behind or self._stalled:
                return Capacity(0)
            free = self._limit() - self._taken
            if free > 0:
                # Batches grow with the load, so that idle workers share a small burst.
                return Capacity(min(free, 1 + self._taken // 2, _LARGEST_BATCH))
            return Capacity(max(free + len(self._lenders), 0), only=set(self._awaited))

    def take(self) -> None:
        with self._lock:
            self._taken += 1

    def release(self) -> None:
        with self._lock:
            self._taken -= 1
        self.changed()

    def mark_unstarted(self) -> None:
        """Note a claimed call that waits for the event loop. If that lasts, take no new calls."""
        self._oldest_unstarted = self._oldest_unstarted or time.monotonic()

    def mark_started(self) -> None:
        self._oldest_unstarted = 0
        self.changed()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Take no call while a handler blocks the event loop to wait for one."""
        self._stalled = True
        try:
            yield
        finally:
            self._stalled = False
            self.changed()

    @contextlib.contextmanager
    def lent(self, attempt: object, queue: str) -> Iterator[None]:
        """Let the calls of `queue` use the slot of an attempt that waits for one of them."""
        with self._lock:
            self._lenders[attempt] += 1
            self._awaited[queue] += 1
        self.changed()
        try:
            yield
        finally:
            with self._lock:
                self._lenders -= Counter([attempt])
                self._awaited -= Counter([queue])
