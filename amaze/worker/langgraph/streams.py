"""LangGraph's `messages` and `tools` stream handlers, rebuilt on the worker.

Replaying callback events to the driver's own would lose tool deltas, and send four times the bytes.
"""

import threading
from collections.abc import Iterable
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.pregel._messages import StreamMessagesHandler, StreamMessagesHandlerV2
from langgraph.pregel._tools import StreamToolCallHandler

from amaze.worker.rpc import Channel
from amaze.protocol import frames
from amaze.protocol import tokens
from amaze.protocol.codec.tree import BestEffort

_CLASSES: dict[str, Any] = {
    "messages": StreamMessagesHandler,
    "message events": StreamMessagesHandlerV2,
    "tools": StreamToolCallHandler,
}
_KINDS = {cls: kind for kind, cls in _CLASSES.items()}


def is_stream_handler(handler: BaseCallbackHandler) -> bool:
    return type(handler) in _KINDS


def by_name(handlers: Iterable[BaseCallbackHandler]) -> dict[str, Any]:
    """Name the stream handlers in a way that a driver who adopts the call would, too."""
    named: dict[str, Any] = {}
    for handler in filter(is_stream_handler, handlers):
        name = _KINDS[type(handler)]
        while name in named:
            name += "+"
        named[name] = handler
    return named


def describe(handler: Any) -> tuple[Any, ...]:
    return handler.subgraphs, handler.parent_ns, set(getattr(handler, "seen", ()))


def rebuild(name: str, description: tuple[Any, ...], line: Channel) -> Any:
    subgraphs, parent_ns, seen = description
    emit = _Messages(line, name) if name.startswith("message") else partial(_emit, line, name)
    handler = _CLASSES[name.rstrip("+")](emit, subgraphs, parent_ns=parent_ns)
    handler.seen = set(seen)
    return handler


def _emit(line: Channel, name: str, chunk: tuple[Any, ...]) -> None:
    # An error in a callback is only logged, so refusing a chunk here would lose it altogether.
    line.tell("stream_chunk", name=name, chunk=BestEffort(chunk))


class _Messages:
    """All tokens of a model's run share one metadata dict, which is most of a chunk's size."""

    def __init__(self, line: Channel, name: str) -> None:
        self._line = line
        self._name = name
        self._lock = threading.Lock()
        self._sources: dict[str, object] = {}
        line.exchange.on_resync.append(self._sources.clear)

    def __call__(self, chunk: tuple[Any, ...]) -> None:
        namespace, _, (message, metadata) = chunk
        source = f"{self._name}{id(metadata)}"
        with self._lock:
            if source not in self._sources:
                self._sources[source] = metadata  # Held, so that its id is not used again.
                about = BestEffort((self._name, namespace, metadata))
                self._line.tell("message_source", source=source, about=about)
        if token := tokens.pack(source, message):
            self._line.signal(frames.TOKEN, token)
        else:
            self._line.tell("message", source=source, message=BestEffort(message))
