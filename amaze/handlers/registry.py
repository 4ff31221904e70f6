"""`@remote_node`, and the handlers that it has registered in this process."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from langchain_core.runnables import Runnable

from amaze.errors import ConfigurationError
from amaze.protocol.limits import Limits
from amaze.protocol.names import check_graph_id, check_node_name

H = TypeVar("H")


@dataclass(frozen=True)
class Registration:
    handler: Any
    graph_id: str | None
    """None serves the node of that name in whichever graph `-Q` names."""
    node_name: str
    limits: Limits
    cache_ttl: float | None
    version: str | None

    @property
    def cache_terms(self) -> tuple[str, float] | None:
        """The version and the seconds under which outcomes may be cached."""
        return (self.version or "", self.cache_ttl) if self.cache_ttl else None

    def __str__(self) -> str:
        return f"{self.graph_id or '<any graph>'}.{self.node_name}"


_registered: dict[tuple[str | None, str], Registration] = {}


@overload
def remote_node(
    graph_id: str | None = None,
    node_name: str | None = None,
    *,
    cache_ttl: float | None = None,
    version: str | None = None,
    max_concurrency: int | None = None,
    rate_limit: str | None = None,
) -> Callable[[H], H]: ...
@overload
def remote_node(handler: H, /) -> H: ...
def remote_node(
    graph_id: Any = None,
    node_name: str | None = None,
    *,
    cache_ttl: float | None = None,
    version: str | None = None,
    max_concurrency: int | None = None,
    rate_limit: str | None = None,
) -> Any:
    """Register a handler for the queue `graph_id.node_name`, and return it unchanged.

    A handler is whatever `add_node` takes. `node_name` defaults to its name, and `graph_id` to
    the one in the worker's `-Q`. `max_concurrency` and `rate_limit` hold across all workers.
    """
    if is_handler(graph_id):
        return remote_node()(graph_id)
    if graph_id is not None:
        check_graph_id(graph_id)
    limits = Limits.parse(max_concurrency, rate_limit)
    if cache_ttl is not None and not (type(cache_ttl) in (int, float) and 0 < cache_ttl < 2**31):
        raise ConfigurationError(f"cache_ttl is {cache_ttl!r}. Give a positive number of seconds.")

    def register(handler: H) -> H:
        if not is_handler(handler):
            raise ConfigurationError(
                f"A handler must be a function or a Runnable, not a {type(handler).__name__}."
            )
        name = check_node_name(name_of(handler) if node_name is None else node_name)
        stamp = _source_hash(handler) if version is None else str(version)
        if cache_ttl and stamp is None:
            raise ConfigurationError(
                f"The handler of {name} has a cache_ttl but no source to take its version from. "
                "Give it a version=, and change that when its behaviour changes."
            )
        _add(Registration(handler, graph_id, name, limits, cache_ttl, stamp))
        return handler

    return register


def registrations() -> list[Registration]:
    return list(_registered.values())


def name_of(handler: Any) -> str:
    """The name that `add_node` would give the handler."""
    if isinstance(handler, Runnable):
        return handler.get_name()
    return getattr(handler, "__name__", type(handler).__name__)


def is_handler(thing: object) -> bool:
    return callable(thing) or isinstance(thing, Runnable | dict)


def _source_hash(handler: Any) -> str | None:
    try:
        return hashlib.sha256(inspect.getsource(handler).encode()).hexdigest()[:16]
    except (OSError, TypeError):
        return None


def _add(new: Registration) -> None:
    old = _registered.get((new.graph_id, new.node_name))
    if old and old.handler is not new.handler and not _is_redefined(old.handler, new.handler):
        raise ConfigurationError(
            f"{new} has two handlers: {_describe(old.handler)} and {_describe(new.handler)}. "
            "Remove one, or give it another node_name."
        )
    _registered[new.graph_id, new.node_name] = new


def _is_redefined(old: Any, new: Any) -> bool:
    """Whether the same code has run again: a reload, a notebook's cell, or a script's import."""
    old, new = (inspect.unwrap(h) if callable(h) else h for h in (old, new))
    if not (inspect.isfunction(old) and inspect.isfunction(new)):
        return False
    before, now = old.__code__, new.__code__
    if before is now or old.__qualname__ != new.__qualname__:
        return False
    if before.co_filename == now.co_filename:
        return before.co_firstlineno == now.co_firstlineno
    return old.__globals__ is new.__globals__


def _describe(handler: Any) -> str:
    if code := getattr(handler, "__code__", None):
        return f"{handler.__module__}.{handler.__qualname__} (line {code.co_firstlineno})"
    return name_of(handler)
