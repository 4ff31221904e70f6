"""The context variables whose values go from a caller to its handler."""

import functools
from collections.abc import Mapping
from contextvars import Context, ContextVar
from typing import Any, TypeVar

from amaze.errors import ConfigurationError
from amaze.settings import log

T = TypeVar("T")

_registered: dict[str, ContextVar[Any]] = {}


def register_context_var(var: ContextVar[T]) -> ContextVar[T]:
    """Have each handler see its caller's value of `var`. Call this on both sides. Returns `var`."""
    if not isinstance(var, ContextVar):
        raise ConfigurationError(
            f"register_context_var() takes a contextvars.ContextVar, not a {type(var).__name__}."
        )
    if _registered.setdefault(var.name, var) is not var:
        raise ConfigurationError(
            f"Another context variable named {var.name!r} is registered, and the two sides match "
            "them by name. Rename one, or create it once in a module that both users import."
        )
    return var


def values_in(context: Context) -> dict[str, Any] | None:
    return {name: context[var] for name, var in _registered.items() if var in context} or None


def set_for_handler(values: Mapping[str, Any] | None, queue: str) -> None:
    """Each attempt has a context of its own, so there is nothing to reset."""
    for name, value in (values or {}).items():
        if name in _registered:
            _registered[name].set(value)
        else:
            _warn_once(name, queue)


@functools.lru_cache(maxsize=1024)
def _warn_once(name: str, queue: str) -> None:
    log.warning(
        "A caller of %s sent the context variable %r, which its handler runs without. If it needs "
        "the value, call amaze.register_context_var() in the worker too.",
        queue,
        name,
    )
