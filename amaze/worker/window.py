"""Bounds the bytes that one attempt has streamed and its driver has yet to read."""

import asyncio
import threading
from concurrent.futures import Future, wait

from amaze.errors import PayloadTooLarge
from amaze.worker.loop import HandlerLoop

SIZE = 512 * 1024
HARD_CAP = 16 * 2**20

_RECEIPT_EVERY = SIZE // 4
_LONGEST_BLOCK = 2.0
"""For how many seconds a driver that reads nothing may hold up the loop that calls share."""


class Window:
    """Any thread may use it."""

    def __init__(self, queue: str) -> None:
        self.overflow: PayloadTooLarge | None = None
        """Set once a write was refused. The call must fail, even if the handler caught this."""
        self._queue = queue
        self._lock = threading.Lock()
        self._unread = 0
        self._without_receipt = 0
        self._room: Future[None] | None = None
        """While the window is full, what a writer waits for."""

    def wait_for_room(self, shared_loop: HandlerLoop | None) -> None:
        """Before a write. On the loop that calls share, the writer waits at its next `await`."""
        if self.overflow:
            raise self.overflow.with_traceback(None)
        if (room := self._room) is None:
            return
        if shared_loop is None or asyncio._get_running_loop() is not shared_loop:
            room.result()
        elif self._unread <= HARD_CAP:
            shared_loop.pause_current_task(until=room)
        else:
            self._block(room)

    def spend(self, size: int) -> int:
        """After a write. Returns for how many bytes to ask for a receipt now, which may be none."""
        with self._lock:
            self._unread += size
            self._without_receipt += size
            if self._unread > SIZE and self._room is None:
                self._room = Future()
            if self._without_receipt < _RECEIPT_EVERY:
                return 0
            due, self._without_receipt = self._without_receipt, 0
            return due

    def free(self, size: int) -> None:
        """The receipt for these bytes has come, or never will."""
        with self._lock:
            self._unread -= size
            if self._unread > SIZE or (room := self._room) is None:
                return
            self._room = None
        room.set_result(None)

    def _block(self, room: Future[None]) -> None:
        """Wait on the shared loop, for as long as the driver goes on reading."""
        unread = self._unread
        wait([room], timeout=_LONGEST_BLOCK)
        if not room.done() and self._unread >= unread:
            self.overflow = PayloadTooLarge(
                f"The handler of {self._queue} has streamed over {HARD_CAP >> 20} MB more than its "
                "driver has read, with no await between the writes. Await something between them, "
                "such as asyncio.sleep(0), so that it can wait for the driver."
            )
            raise self.overflow
