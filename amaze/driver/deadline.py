"""A call's timeout, counted from the moment that a worker starts the call."""

import dataclasses
import math
import time
from typing import Any, Literal

from amaze.errors import RemoteNodeTimeout
from amaze.protocol.frames import Frame
from amaze.protocol.job import Job
from amaze.protocol.operations import Operation


class Deadline:
    def __init__(self, node: str, policy: Any) -> None:
        self._node = node
        self._policy = policy  # LangGraph has turned its spans into seconds.
        self._idle: float = policy.idle_timeout or math.inf
        self._run: float = policy.run_timeout or math.inf
        # The worker reports progress only this often, so the idle limit is that much longer.
        self._interval = min(self._idle / 10, 0.25)
        self._started = self._progressed = math.inf

    def prepare(self, job: Job) -> Job:
        """Stop the clock for a new attempt, and have its worker report its start and progress."""
        self._started = self._progressed = math.inf
        idle = None if math.isinf(self._idle) else (self._policy.refresh_on, self._interval)
        return dataclasses.replace(job, timed=True, idle=idle)

    def note(self, frame: Frame) -> None:
        if frame.op == Operation.PROGRESS:
            self._progressed = time.monotonic()
        elif math.isinf(self._started):
            self._started = self._progressed = time.monotonic()

    def remaining(self) -> float | None:
        left = min(self._ends().values()) - time.monotonic()
        return None if math.isinf(left) else max(left, 0)

    def check(self) -> None:
        now = time.monotonic()
        kind, end = min(self._ends().items(), key=lambda item: item[1])
        if now >= end:
            raise RemoteNodeTimeout(
                self._node,
                now - self._started,
                kind=kind,
                idle_timeout=self._policy.idle_timeout,
                run_timeout=self._policy.run_timeout,
            )

    def _ends(self) -> dict[Literal["idle", "run"], float]:
        return {
            "idle": self._progressed + self._idle + self._interval,
            "run": self._started + self._run,
        }
