"""Relays callback events from the worker to the driver's handlers, if any of them listens."""

import functools
import itertools
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.tracers._streaming import _StreamingCallbackHandler, _V2StreamingCallbackHandler
from langchain_core.tracers.base import BaseTracer
from langgraph.callbacks import GraphCallbackHandler

from amaze.worker.rpc import Channel, on_event_loop
from amaze.protocol.codec.tree import BestEffort

T = TypeVar("T")

EVENTS = {
    **dict.fromkeys(
        ("on_llm_start", "on_llm_new_token", "on_llm_end", "on_llm_error", "on_stream_event"),
        "ignore_llm",
    ),
    **dict.fromkeys(("on_chain_start", "on_chain_end", "on_chain_error"), "ignore_chain"),
    **dict.fromkeys(
        ("on_tool_start", "on_tool_end", "on_tool_error", "on_agent_action", "on_agent_finish"),
        "ignore_agent",
    ),
    **dict.fromkeys(
        ("on_retriever_start", "on_retriever_end", "on_retriever_error"), "ignore_retriever"
    ),
    "on_chat_model_start": "ignore_chat_model",
    "on_retry": "ignore_retry",
    "on_custom_event": "ignore_custom_event",
    **dict.fromkeys(("on_text", "on_interrupt", "on_resume")),
}
"""Each event, and the flag by which a handler opts out of it."""

_DEFAULTS = {
    getattr(base, event, None)
    for base in (BaseCallbackHandler, AsyncCallbackHandler, GraphCallbackHandler)
    for event in EVENTS
}


class CallbackKind(NamedTuple):
    """What LangChain and LangGraph treat handlers differently by. One relay stands for each mix."""

    streaming: bool
    protocol_events: bool
    graph_events: bool
    tracer: bool
    guard: bool

    @classmethod
    def of(cls, handler: BaseCallbackHandler) -> "CallbackKind":
        bases = type(handler).__mro__
        return cls(
            _StreamingCallbackHandler in bases,
            _V2StreamingCallbackHandler in bases,
            GraphCallbackHandler in bases,
            isinstance(handler, BaseTracer),
            bool(handler.raise_error),
        )


def grouped(handlers: Iterable[BaseCallbackHandler]) -> dict[CallbackKind, list[BaseCallbackHandler]]:
    groups: dict[CallbackKind, list[BaseCallbackHandler]] = {}
    for handler in handlers:
        groups.setdefault(CallbackKind.of(handler), []).append(handler)
    return groups


def heard_by(handlers: list[BaseCallbackHandler]) -> list[str]:
    def hears(handler: BaseCallbackHandler, event: str) -> bool:
        method = getattr(handler, event, None)
        return getattr(method, "__func__", method) not in _DEFAULTS

    events = [event for event in EVENTS if any(hears(handler, event) for handler in handlers)]
    # A handler without the first gets chat models' starts through the second.
    return list({*events, "on_chat_model_start"}) if "on_llm_start" in events else events


class ChunkForwarder:
    """Shows the driver's streaming handlers the chunks of one run on the worker."""

    def __init__(self, handlers: Iterable[Any], run_id: UUID) -> None:
        self._chunks: deque[Any] = deque()
        self._output: Iterator[Any] = (self._chunks.popleft() for _ in itertools.repeat(None))
        for handler in handlers:
            self._output = handler.tap_output_iter(run_id, self._output)

    def show(self, chunk: Any) -> None:
        self._chunks.append(chunk)
        next(self._output, None)


class _Relay(BaseCallbackHandler):
    def __init__(self, line: Channel, traits: CallbackKind, events: list[str]) -> None:
        self._line = line
        self._traits = traits
        self._tap_numbers = itertools.count()
        self.raise_error = traits.guard
        # LangChain gives a handler that is not inline a thread, where a guard may wait.
        self.run_inline = not traits.guard
        for event in EVENTS.keys() & events:
            setattr(self, event, functools.partial(self._relay, event))

    def _relay(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        values: Any = {"group": tuple(self._traits), "event": event, "call": BestEffort((args, kwargs))}
        if self._traits.guard:
            self._line.ask("callback", blocking=on_event_loop(), **values)
        else:
            self._line.tell("callback", **values)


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
        group = tuple(self._traits)
        self._line.tell("tap", group=group, number=number, run_id=run_id, chunk=BestEffort(chunk))


def relay(line: Channel, traits: CallbackKind, events: list[str]) -> BaseCallbackHandler:
    return _relay_class(traits)(line, traits, events)


@functools.cache
def _relay_class(traits: CallbackKind) -> type[_Relay]:
    bases: list[type] = [_StreamingRelay if traits.streaming else _Relay]
    if traits.protocol_events:
        bases.append(_V2StreamingCallbackHandler)
    if traits.graph_events:
        bases.append(GraphCallbackHandler)
    cls = type("Relay", tuple(bases), {})
    if traits.tracer:
        BaseTracer.register(cls)
    return cls
