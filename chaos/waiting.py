"""Waits for a condition."""

import time
from collections.abc import Callable


def until(condition: Callable[[], object], seconds: float, *, every: float = 0.02) -> bool:
    """Returns whether the condition came to hold in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True
