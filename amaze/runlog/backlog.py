"""The events that a process has yet to write to the run log."""

import threading
from collections import deque
from typing import Generic, TypeVar

R = TypeVar("R")

_ENTRY_BYTES = 150
"""What Python needs to hold an entry, beside its text."""


class Backlog(Generic[R]):
    """Events as JSON, each with its run. Past `limit` bytes the oldest go. For any thread."""

    def __init__(self, limit: int) -> None:
        self._entries: deque[tuple[R, bytes]] = deque()
        self._room = limit
        # The garbage collector may close a stream, and so log its end, while the lock is held.
        self._lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, run: R, event: bytes) -> bool:
        """Returns whether there was room without dropping any event."""
        with self._lock:
            self._entries.append((run, event))
            self._room -= len(event) + _ENTRY_BYTES
            fits = self._room >= 0
            while self._room < 0:
                self._pop()
        return fits

    def take(self, size: int) -> list[tuple[R, bytes]]:
        """Remove the oldest events, until they add up to `size` bytes or none is left."""
        taken = []
        with self._lock:
            goal = self._room + size
            while self._entries and self._room < goal:
                taken.append(self._pop())
        return taken

    def _pop(self) -> tuple[R, bytes]:
        entry = self._entries.popleft()
        self._room += len(entry[1]) + _ENTRY_BYTES
        return entry
