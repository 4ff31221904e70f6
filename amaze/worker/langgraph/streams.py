"""LangGraph's `messages` and `tools` stream handlers, rebuilt on the worker.

Relaying callback events to the driver's would lose tool deltas, and send four times the bytes.
"""

import threading
from functools import partial
from typing import Any

from amaze.handlers.nodes import STREAM_HANDLERS
from amaze.protocol import tokens
from amaze.protocol.codec.tree import BestEffort
from amaze.protocol.operations import Operation
from amaze.worker.rpc import Channel


def rebuild(name: str, description: tuple[Any, ...], channel: Channel) -> Any:
    subgraphs, parent_ns, seen = description
    emit = _Messages(channel, name) if name.startswith("message") else partial(_emit, channel, name)
    handler = STREAM_HANDLERS[name.rstrip("+")](emit, subgraphs, parent_ns=parent_ns)
    handler.seen = set(seen)
    return handler


def _emit(channel: Channel, name: str, chunk: tuple[Any, ...]) -> None:
    # An error in a callback is only logged, so refusing a chunk here would lose it altogether.
    channel.tell(Operation.STREAM_CHUNK, name, BestEffort(chunk))


class _Messages:
    """Sends the `messages` stream. A model's tokens share one large metadata dict, sent once."""

    def __init__(self, channel: Channel, name: str) -> None:
        self._channel = channel
        self._name = name
        self._lock = threading.Lock()
        self._sources: dict[str, object] = {}
        channel.rpc.on_resync.append(self._sources.clear)

    def __call__(self, chunk: tuple[Any, ...]) -> None:
        namespace, _, (message, metadata) = chunk
        source = f"{self._name}{id(metadata)}"
        with self._lock:
            if source not in self._sources:
                self._sources[source] = metadata  # Held, so that its id is not used again.
                about = BestEffort((self._name, namespace, metadata))
                self._channel.tell(Operation.MESSAGE_SOURCE, source, about)
        if token := tokens.pack(source, message):
            self._channel.signal(Operation.TOKEN, token)
        else:
            self._channel.tell(Operation.MESSAGE, source, BestEffort(message))
