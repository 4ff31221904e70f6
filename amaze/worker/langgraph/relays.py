"""Relays callback events from the worker to the driver's handlers, if any of them listens."""

import functools
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers._streaming import _StreamingCallbackHandler, _V2StreamingCallbackHandler
from langchain_core.tracers.base import BaseTracer
from langgraph.callbacks import GraphCallbackHandler

from amaze.protocol.callbacks import EVENTS, CallbackKind
from amaze.protocol.codec.tree import BestEffort
from amaze.protocol.operations import Operation
from amaze.worker.rpc import Channel
from amaze.worker.threads import on_event_loop

T = TypeVar("T")


class _Relay(BaseCallbackHandler):
    """Stands for all of the driver's handlers of one kind."""

    def __init__(self, channel: Channel, kind: CallbackKind, events: list[str]) -> None:
        self._channel = channel
        self._kind = kind
        self._tap_numbers = itertools.count()
        self.raise_error = kind.raises
        # LangChain gives a handler that is not inline a thread, where it can wait for the driver.
        self.run_inline = not kind.raises
        for event in EVENTS.keys() & events:
            setattr(self, event, functools.partial(self._relay, event))

    def _relay(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        arguments = tuple(self._kind), event, BestEffort((args, kwargs))
        if self._kind.raises:
            self._channel.ask(Operation.CALLBACK, *arguments, blocking=on_event_loop())
        else:
            self._channel.tell(Operation.CALLBACK, *arguments)


class _StreamingRelay(_Relay, _StreamingCallbackHandler[Any]):
    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        number = next(self._tap_numbers)
        for chunk in output:
            self._tap(number, run_id, chunk)
            yield chunk

    async def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        number = next(self._tap_numbers)
        async for chunk in output:
            self._tap(number, run_id, chunk)
            yield chunk

    def _tap(self, number: int, run_id: UUID, chunk: Any) -> None:
        self._channel.tell(Operation.TAP, tuple(self._kind), number, run_id, BestEffort(chunk))


def relay(channel: Channel, kind: CallbackKind, events: list[str]) -> BaseCallbackHandler:
    return _relay_class(kind)(channel, kind, events)


@functools.cache
def _relay_class(kind: CallbackKind) -> type[_Relay]:
    """LangChain and LangGraph judge a handler by its base classes, so a relay needs the same."""
    bases: list[type] = [_StreamingRelay if kind.streaming else _Relay]
    if kind.protocol_events:
        bases.append(_V2StreamingCallbackHandler)
    if kind.graph_events:
        bases.append(GraphCallbackHandler)
    cls = type("Relay", tuple(bases), {})
    if kind.tracer:
        BaseTracer.register(cls)
    return cls
