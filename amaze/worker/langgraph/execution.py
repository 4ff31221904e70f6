"""One execution on the worker, of a handler or one of its `@task`s, from job to outcome."""

import asyncio
import functools
import time
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_TASK_ID, RESUME
from langgraph.errors import GraphBubbleUp

from amaze.handlers import current
from amaze.worker.langgraph import update
from amaze.worker.langgraph.context import WorkerContext
from amaze.worker.langgraph.handler import Handler
from amaze.worker.rpc import Channel
from amaze.worker.langgraph.progress import Progress
from amaze.worker.langgraph.subtasks import Tasks
from amaze.protocol import codec
from amaze.protocol import frames
from amaze.protocol.codec.exceptions import without_credentials
from amaze.protocol.outcome import Outcome, kind_of

_PLUMBING = ("amaze/bridge/", "concurrent/futures/", "langgraph/_internal/", "runnables/config.py")


class Execution:
    def __init__(self, job: dict[str, Any], line: Channel) -> None:
        self.cancelled = False
        self.error: BaseException | None = None
        self._job = job
        self._line = line
        self._guest = WorkerContext(job, line)
        self._tasks = Tasks(line, Execution, self._guest.drivers_callbacks)
        self.config = self._guest.config(self._tasks.call)
        self._progress = Progress(line, *job["idle"]) if "idle" in job else None
        self._running: asyncio.Task[Any] | None = None
        loop = asyncio.get_running_loop()
        line.listeners[frames.STOP_LANE] = functools.partial(loop.call_soon_threadsafe, self.cancel)

    @property
    def task_id(self) -> str | None:
        return self._job["configurable"].get(CONFIG_KEY_TASK_ID)  # type: ignore[no-any-return]

    def cancel(self) -> None:
        """On the event loop's thread. Only the first time counts, so that clean-up can finish."""
        if self._running and not self.cancelled:
            self._running.cancel()
        self.cancelled = True

    async def run_handler(self, handler: Handler, notes: dict[str, Any]) -> Outcome:
        """`notes` go to the driver with the outcome."""
        return await self.run(functools.partial(self._handle, handler), notes)

    async def run(
        self, work: Callable[[RunnableConfig], Awaitable[Any]], notes: dict[str, Any]
    ) -> Outcome:
        config = self.config
        if self._progress:
            config = self._progress.wrap_config(config)
        token = var_child_runnable_config.set(config)
        self._running = running = asyncio.current_task()
        value, started = None, time.perf_counter()
        try:
            if self.cancelled:
                raise asyncio.CancelledError
            try:
                value = await work(config)
            finally:
                await self._tasks.finish(cancel=self.cancelled)
        except BaseException as error:
            self.error = error
        finally:
            self._running = None
            var_child_runnable_config.reset(token)
            self._line.close()
        if self.cancelled and running:
            running.uncancel()
        seconds = time.perf_counter() - started
        return self._outcome(value, {**notes, "seconds": seconds, **self._guest.leavings()})

    async def _handle(self, handler: Handler, config: RunnableConfig) -> Any:
        job = self._job
        state = job.pop("state")
        if "fields" in job and "sent" not in job:
            state = handler.project(state, job["fields"])
        if job["mode"] == "astream" and handler.streams:
            async for chunk in handler.stream(state, config):
                self._line.tell(frames.CHUNK, pin=True, update=chunk)
                if self._progress and job["idle"][0] == "auto":
                    self._progress.touch()
            return None
        value = await handler.invoke(state, config, asynchronous=job["mode"] != "invoke")
        return value if "root" in job else update.checked(value, handler.queue)

    def _outcome(self, value: Any, ending: dict[str, Any]) -> Outcome:
        to, sharing = self._line.exchange.driver, self._line.lane == 0
        try:
            if self.error is not None:
                return failure(self.error, to, ending, sharing=sharing)
            return Outcome("value", codec.dump({"update": value, **ending}, to=to, sharing=sharing))
        except Exception as error:
            self.error = error
            answers = [write for write in ending.get("writes", ()) if write[0] == RESUME]
            return failure(error.with_traceback(None), to, ending | {"writes": answers})


def failure(
    error: BaseException, to: str, ending: dict[str, Any] | None = None, *, sharing: bool = False
) -> Outcome:
    values = {"error": error, "traceback": _traceback_of(error), **(ending or {})}
    return Outcome(kind_of(error), codec.dump(values, to=to, sharing=sharing), type(error).__name__)


def _traceback_of(error: BaseException) -> str:
    if isinstance(error, GraphBubbleUp | asyncio.CancelledError):
        return ""
    report = traceback.TracebackException.from_exception(error)
    report.__notes__ = None  # They cross with the error.
    while report.stack and any(p in Path(report.stack[0].filename).as_posix() for p in _PLUMBING):
        del report.stack[0]
    if not report.stack:
        return ""
    text = without_credentials("".join(report.format()).rstrip(), error)
    return f"\nOn the worker {current.current_call().worker}:\n{text}"
