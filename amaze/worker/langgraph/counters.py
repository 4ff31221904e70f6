"""A counter of LangGraph's task, which a call shares with the task's other calls."""

import threading
from collections.abc import Sequence

from amaze.protocol.operations import Operation
from amaze.worker.rpc import Channel


class SharedCounter:
    """The driver hands out the numbers, or two calls would take one answer or one namespace."""

    def __init__(self, channel: Channel, name: str, drawn: Sequence[int]) -> None:
        self.used = 0
        self._channel = channel
        self._name = name
        self._drawn = drawn
        self._lock = threading.Lock()

    def __call__(self) -> int:
        with self._lock:
            position, self.used = self.used, self.used + 1
        if position < len(self._drawn):
            return self._drawn[position]
        return int(self._channel.ask(Operation.NUMBER, self._name, position))
