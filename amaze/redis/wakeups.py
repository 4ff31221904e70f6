"""Passes work from the link's thread to other event loops, a turn's worth at a time.

Waking a loop is a system call that gives up the GIL, which a busy loop is slow to give back.
"""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable
from typing import Any

_Batch = list[tuple[Callable[[Any], None], Any]]


class Wakeups:
    def __init__(self, own_loop: asyncio.AbstractEventLoop) -> None:
        self._own_loop = own_loop
        self._due: dict[asyncio.AbstractEventLoop, _Batch] = {}

    def add(
        self, loop: asyncio.AbstractEventLoop, function: Callable[[Any], None], argument: Any
    ) -> None:
        """Have `loop` call `function`, which must not raise. A closed loop gets nothing."""
        if not self._due:
            self._own_loop.call_soon(self._send, context=contextvars.Context())
        self._due.setdefault(loop, []).append((function, argument))

    def _send(self) -> None:
        due, self._due = self._due, {}
        for loop, batch in due.items():
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(_run, batch)


def _run(batch: _Batch) -> None:
    for function, argument in batch:
        function(argument)
