"""Tells the driver that a handler makes progress, by LangGraph's own measure of that."""

import math
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_SEND
from langgraph.pregel._retry import _TimedAttemptScope

from amaze.worker.rpc import Channel
from amaze.protocol import frames


class Progress(_TimedAttemptScope):
    """Sends at most one frame in `interval` seconds."""

    def __init__(self, line: Channel, refresh_on: Any, interval: float) -> None:
        self._line = line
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
            self._line.signal(frames.PROGRESS)


def is_timed_by_langgraph(config: RunnableConfig) -> bool:
    """Whether a `Send` brought its own timeout, which replaces the node's."""
    send = config.get("configurable", {}).get(CONFIG_KEY_SEND)
    return getattr(send, "__name__", "") == "guarded_send"
