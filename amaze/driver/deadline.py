"""A node's `timeout`, counted from the moment that a worker starts the call."""

import math
import time
from typing import Any, Literal

from amaze.errors import RemoteNodeTimeout


class Deadline:
    def __init__(self, node: str, policy: Any) -> None:
        self._node = node
        self._policy = policy  # LangGraph has turned its spans into seconds.
        self._idle: float = policy.idle_timeout or math.inf
        self._run: float = policy.run_timeout or math.inf
        # The worker reports progress only this often, so we wait that much longer for it.
        self._interval = min(self._idle / 10, 0.25)
        self._started = self._progressed = math.inf

    def terms(self) -> dict[str, Any]:
        """What the worker must know of it."""
        if math.isinf(self._idle):
            return {"timed": True}
        return {"timed": True, "idle": (self._policy.refresh_on, self._interval)}

    def start(self) -> None:
        if math.isinf(self._started):
            self._started = self._progressed = time.monotonic()

    def progress(self) -> None:
        self._progressed = time.monotonic()

    def reset(self) -> None:
        self._started = self._progressed = math.inf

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
