"""Keeps the module name under which a class was released, after its file has moved."""

import sys
from collections.abc import Callable
from typing import TypeVar

C = TypeVar("C", bound=type)


def released_in(module: str) -> Callable[[C], C]:
    """Messages, checkpoints and LangGraph's cache keys name a class by its `__module__`."""

    def pin(cls: C) -> C:
        sys.modules[module] = sys.modules[cls.__module__]
        cls.__module__ = module
        return cls

    return pin
