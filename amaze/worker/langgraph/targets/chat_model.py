"""Runs a chat model. The driver's proxy reports the run, so the model only hands it its tokens."""

import asyncio
import functools
import traceback
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, BaseMessageChunk
from langchain_core.output_parsers import PydanticOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import var_child_runnable_config

from amaze.errors import UnreadableMessage
from amaze.handlers import schemas
from amaze.handlers.current import current_call
from amaze.protocol.job import CHAT_MODEL
from amaze.worker.langgraph import arguments
from amaze.worker.langgraph.handler import Handler, Request
from amaze.worker.langgraph.targets.listeners import LISTENERS, Listener, packed

_COUNTING = ("get_num_tokens", "get_num_tokens_from_messages", "get_token_ids")


class ChatModelHandler(Handler):
    kind = CHAT_MODEL

    async def call(self, request: Request) -> Any:
        call = request.job.input
        changed = call["changed"]
        model = self._target.model_copy(update=changed) if changed else self._target
        match call["method"]:
            case "generate":
                return await _generate(*_bound(model, request), request)
            case "stream":
                return await _stream(*_bound(model, request), request)
            case "structured":
                return await _structured(model, request)
            case name if name in _COUNTING:
                count = functools.partial(getattr(model, name), *call["args"])
                return await request.in_thread(functools.partial(count, **_rebuilt(call["kwargs"])))
            case name:
                raise UnreadableMessage(
                    f"The driver calls {name}() of {self.queue}, which this worker does not serve. "
                    "Upgrade AmazeGraph on the worker."
                )


def _rebuilt(options: dict[str, Any]) -> dict[str, Any]:
    return {name: schemas.rebuild(value) for name, value in options.items()}


def _bound(model: Any, request: Request) -> tuple[Any, dict[str, Any]]:
    """The model to call, and its options. Only the real model knows its provider's tool format."""
    call, options = request.job.input, _rebuilt(request.job.input["kwargs"])
    if call["bind_tools"] is not None:
        model = model.bind_tools(**_rebuilt(call["bind_tools"]))
    # A binding would add the current callbacks, which are for what the model itself calls, to the
    # model's run, and the driver would hear of that run twice.
    while isinstance(model, RunnableBindingBase):
        model, options = model.bound, {**model.kwargs, **options}
    if not isinstance(model, BaseChatModel):
        var_child_runnable_config.set({**request.config, "callbacks": None})
    return model, options


async def _generate(model: Any, options: dict[str, Any], request: Request) -> ChatResult:
    call, details = request.job.input, request.job.details or {}
    listener = LISTENERS[details["listens_for"]](request, forward=details["forward"])
    # Tokens take their message's id from the run. Under the same id, a reader would append a
    # takeover's tokens to those of the lost attempt.
    is_first = current_call().attempt == 1
    config = {"callbacks": [listener], "run_id": details["run_id"] if is_first else None}
    method = model.ainvoke if request.asynchronous else model.invoke
    work = functools.partial(method, call["args"][0], config, **options)
    try:
        reply = await (work() if request.asynchronous else request.in_thread(work))
    except asyncio.CancelledError as error:
        # Its frames hold the provider's open stream, which would run on until a collection.
        traceback.clear_frames(error.__traceback__)
        raise
    if (heard := listener.result) and getattr(heard.generations[0][0], "message", None) is reply:
        return ChatResult(generations=heard.generations[0], llm_output=heard.llm_output)  # type: ignore[arg-type]
    return ChatResult(generations=[ChatGeneration(message=reply)])


async def _stream(model: Any, options: dict[str, Any], request: Request) -> None:
    call, listener = request.job.input, Listener(request, forward=False)
    method = model.astream if request.asynchronous else model.stream
    messages = method(call["args"][0], {"callbacks": [listener]}, **options)

    def chunk_of(message: BaseMessage) -> Any:
        heard = listener.chunk
        info = heard.generation_info if heard and heard.message is message else None
        return packed(_as_chunk(message)), info

    await request.send_all(_mapped(chunk_of, messages))


async def _structured(model: Any, request: Request) -> Any:
    """The provider's whole chain runs here, and reports itself as any Runnable on a worker does."""
    call = request.job.input
    options = _rebuilt(call["structured"])
    schema = options.pop("schema")
    chain = model.with_structured_output(schema, **options)
    bare = chain
    if options.pop("include_raw", False):
        bare = model.with_structured_output(schema, **options)
    # The driver validates for a class that only it has, and must then fail as this parser would.
    last = getattr(bare, "last", None)
    parses_text = isinstance(getattr(last, "parser", last), PydanticOutputParser)
    args, kwargs = arguments.rebuild(request, on_loop=request.asynchronous)
    if call["streams"]:
        chunks = (chain.astream if request.asynchronous else chain.stream)(*args, **kwargs)
        return await request.send_all(_mapped(lambda chunk: (chunk, parses_text), chunks))
    if request.asynchronous:
        return await chain.ainvoke(*args, **kwargs), parses_text
    return await request.in_thread(functools.partial(chain.invoke, *args, **kwargs)), parses_text


def _mapped(function: Any, chunks: Any) -> Iterator[Any] | AsyncIterator[Any]:
    """Unlike `map`, this closes the model's stream, and with it the request to the provider."""

    def each() -> Iterator[Any]:
        try:
            yield from map(function, chunks)
        finally:
            chunks.close()

    async def aeach() -> AsyncIterator[Any]:
        try:
            async for chunk in chunks:
                yield function(chunk)
        finally:
            await chunks.aclose()

    return aeach() if isinstance(chunks, AsyncIterator) else each()


def _as_chunk(message: BaseMessage) -> BaseMessage:
    """A model that cannot stream gives one whole message, which its proxy could not add up."""
    if isinstance(message, BaseMessageChunk) or not isinstance(message, AIMessage):
        return message
    fields = {name: value for name, value in message if name != "type"}
    return AIMessageChunk(**fields, chunk_position="last")
