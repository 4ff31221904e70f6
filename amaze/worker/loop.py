"""The event loop on which async handlers run, which can make a task wait at its next `await`."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context
from typing import Any


class HandlerLoop(asyncio.SelectorEventLoop):
    """A stream's writer is a plain function, so an async handler cannot wait inside of it."""

    def __init__(self) -> None:
        self._paused: dict[int, tuple[asyncio.Task[Any], list[Callable[[], object]]]] = {}
        """By a paused task's id, the task and the callbacks that are held back for it."""
        super().__init__()

    def pause_current_task(self, until: Future[None]) -> None:
        if (task := asyncio.current_task()) and id(task) not in self._paused:
            self._paused[id(task)] = task, []
            until.add_done_callback(lambda _: self.call_soon_threadsafe(self._resume, id(task)))

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if self._paused:
            # asyncio wakes a task by a method of that task. When a task ends, it wakes those who
            # wait for it by callbacks that take the task.
            for owner in (getattr(callback, "__self__", None), *args[:1]):
                if paused := self._paused.get(id(owner)):
                    later = functools.partial(super().call_soon, callback, *args, context=context)
                    paused[1].append(later)
                    return asyncio.Handle(callback, args, self, context)
        return asyncio.SelectorEventLoop.call_soon(self, callback, *args, context=context)

    def _resume(self, task_id: int) -> None:
        for schedule in self._paused.pop(task_id)[1]:
            schedule()
