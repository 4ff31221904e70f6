"""The thread on which a process does all its Redis I/O.

It has an event loop of its own, so it keeps working while a handler or an application blocks
theirs. Other threads have it run code through `soon`, `submit` and `run_for`.
"""

import asyncio
import concurrent.futures
import contextlib
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

_Batch = list[tuple[Callable[[Any], None], Any]]


class IoThread:
    """Work runs here in an empty context. The caller's own would keep its whole run alive."""

    def __init__(self) -> None:
        self.loop = uvloop.new_event_loop()
        self.threads = concurrent.futures.ThreadPoolExecutor(sys.maxsize, "amaze-request")
        """Serves handlers' blocking requests. The workers' slots bound how many there are."""
        self._tasks: set[asyncio.Task[Any]] = set()
        self._wakeups: dict[asyncio.AbstractEventLoop, _Batch] = {}

    def start(self, main: Coroutine[Any, Any, None]) -> None:
        """Start the thread, which lasts until `stop` cancels `main`."""
        self._main = self.loop.create_task(main, context=Context())
        self._thread = threading.Thread(target=self._serve, name="amaze-io", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self.soon(self._main.cancel)
        self._thread.join(timeout=2)
        self.threads.shutdown(wait=False)

    def soon(self, function: Callable[..., object], *args: object) -> None:
        """From any thread, call `function` on this one, unless it has stopped."""
        try:
            self.loop.call_soon_threadsafe(function, *args, context=Context())
        except RuntimeError:
            return

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        """From any thread, run `work` on this one."""
        return Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    def run_for(self, start: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """From another event loop, call `start` on this thread and await what it returns."""
        loop = asyncio.get_running_loop()
        result = loop.create_future()

        def copy(done: asyncio.Future[T]) -> None:
            if result.done() or done.cancelled():
                result.cancel()
            elif (error := done.exception()) is None:
                result.set_result(done.result())
            else:
                result.set_exception(error)

        def begin() -> None:
            try:
                work: asyncio.Future[T] = asyncio.ensure_future(start())
            except Exception as error:
                work = self.loop.create_future()
                work.set_exception(error)
            work.add_done_callback(lambda done: self.call_on(loop, copy, done))

        # Unlike `soon`, this raises if the thread has stopped, as the caller would wait for ever.
        self.loop.call_soon_threadsafe(begin, context=Context())
        return result

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """From this thread, run `work` in the background."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def call_on(
        self, loop: asyncio.AbstractEventLoop, function: Callable[[Any], None], argument: Any
    ) -> None:
        """From this thread, have another loop call `function`, which must not raise.

        One turn's calls are handed over together. Waking a loop is a system call that gives up
        the GIL, which a busy loop is slow to give back.
        """
        if not self._wakeups:
            self.loop.call_soon(self._wake_loops, context=Context())
        self._wakeups.setdefault(loop, []).append((function, argument))

    def _wake_loops(self) -> None:
        due, self._wakeups = self._wakeups, {}
        for loop, batch in due.items():
            with contextlib.suppress(RuntimeError):  # That loop has closed.
                loop.call_soon_threadsafe(_run, batch)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(asyncio.wait([self._main]))


def _run(batch: _Batch) -> None:
    for function, argument in batch:
        function(argument)
