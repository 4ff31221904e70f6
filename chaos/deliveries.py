"""Counts the outcomes that each call's handle delivers. The state cannot show a second."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock
from weakref import WeakSet

from amaze.driver.events import Event, Finished
from amaze.driver.handle import CallHandle


class Deliveries:
    def __init__(self) -> None:
        self.total = 0
        self.repeated = 0
        self._finished: WeakSet[CallHandle] = WeakSet()

    @contextmanager
    def counting(self) -> Iterator[None]:
        # Not the call's `deliver`, which it drops once it has taken its first outcome.
        end = CallHandle._end

        def count_and_end(call: CallHandle, event: Event) -> None:
            if isinstance(event, Finished):
                self.total += 1
                self.repeated += call in self._finished
                self._finished.add(call)
            end(call, event)

        with mock.patch.object(CallHandle, "_end", count_and_end):
            yield
