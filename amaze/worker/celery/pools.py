"""Celery's own pools, fitted to calls, and the choice among all pools."""

import mmap
import os
import signal
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import billiard
from celery import concurrency
from celery.concurrency import asynpool, prefork, solo, thread
from celery.worker import state
from langchain_core.runnables import RunnableConfig

from amaze.errors import ConfigurationError
from amaze.protocol.job import Job
from amaze.settings import log
from amaze.worker.celery.app import App, from_command_line, from_user
from amaze.worker.celery.pool import AsyncioPool, OneProcessPool
from amaze.worker.middleware.base import Middleware

_REPLACE_EVERY = 0.25
MOST_CHILDREN = 2**16

_timed = mmap.mmap(-1, MOST_CHILDREN)
"""For each child, whether its latest call has a `timeout`. Parent and children share it."""


class ThreadPool(OneProcessPool, thread.TaskPool):
    def on_start(self) -> None:
        # The slots bound how many calls run, and their number can change.
        self.executor = ThreadPoolExecutor(sys.maxsize)


class _Children(asynpool.AsynPool):
    def _worker_active(self, worker: Any) -> bool:
        """Shrinking stops an idle child. One that was just sent a call may have claimed it."""
        sent = any(job._scheduled_for is worker for job in self._cache.values())
        return sent or bool(super()._worker_active(worker))


class PreforkPool(prefork.TaskPool):
    Pool = _Children

    def on_start(self) -> None:
        self._doomed: deque[Any] = deque()
        """At most one request for each child."""
        super().on_start()

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        hub.call_repeatedly(_REPLACE_EVERY, self._kill_doomed)

    def has_timed_call(self, pid: int) -> bool:
        return any(child.pid == pid and _timed[child.index] for child in self.children())

    def replace_child(self, request: Any) -> None:
        """From any thread, end the child that runs `request`. Celery then starts another."""
        self._doomed.append(request)

    def kill_children(self) -> None:
        for child in self.children():
            if child.exitcode is None:
                os.kill(child.pid, signal.SIGKILL)

    def children(self) -> list[Any]:
        return list(self._pool._pool) if self._pool else []

    def _kill_doomed(self) -> None:
        # This thread also gives children their calls, so an active request's child has no other.
        while self._doomed:
            if (request := self._doomed.popleft()) in state.active_requests:
                request.lost_its_child = True
                self.terminate_job(request.worker_pid, signal.SIGKILL)


class TimeoutNote(Middleware):
    """Lets a prefork parent know whether a child's call has a `timeout`, as only the job says."""

    def around(self, job: Job, config: RunnableConfig) -> AbstractContextManager[object]:
        _timed[billiard.current_process().index] = bool(job.timed)
        return nullcontext()


CLASSES = {
    "asyncio": AsyncioPool,
    "prefork": PreforkPool,
    "threads": ThreadPool,
    "solo": solo.TaskPool,
}
_CELERYS = ("prefork", "threads", "solo")


def chosen(app: App) -> str:
    """The name of the pool that `--pool` or `CELERY_WORKER_POOL` asks for."""
    if not (given := from_user("pool")):
        if app.conf.without_defaults().get("worker_pool"):
            log.warning("The setting worker_pool has no effect. Use --pool.")
        return "asyncio"
    for name in _CELERYS:
        if given is concurrency.get_implementation(name):
            return name
    if from_command_line("pool"):
        raise ConfigurationError(
            f"That pool cannot run handlers. Leave out --pool, or use {', '.join(_CELERYS)}."
        )
    log.warning(
        "CELERY_WORKER_POOL has no effect, as that pool cannot run handlers. Unset it, or use %s.",
        ", ".join(_CELERYS),
    )
    return "asyncio"
