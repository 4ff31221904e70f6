"""Tells the driver that a handler makes progress, by LangGraph's own measure of that."""

import math
from typing import Any

from langgraph.pregel._retry import _TimedAttemptScope

from amaze.protocol.operations import Operation
from amaze.worker.rpc import Channel


class Progress(_TimedAttemptScope):
    """Sends a frame where LangGraph would note the time, but at most one in `interval` seconds."""

    def __init__(self, channel: Channel, refresh_on: Any, interval: float) -> None:
        self._channel = channel
        self._interval = interval
        self._told = -math.inf
        super().__init__(refresh_on=refresh_on)

    @property
    def _last_progress(self) -> float:
        return self._told

    @_last_progress.setter
    def _last_progress(self, now: float) -> None:
        if now - self._told >= self._interval:
            self._told = now
            self._channel.signal(Operation.PROGRESS)
