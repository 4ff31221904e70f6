"""The callback handlers through which a chat model hands its tokens to the driver's proxy."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers._streaming import _StreamingCallbackHandler, _V2StreamingCallbackHandler

from amaze.protocol import tokens
from amaze.protocol.operations import Operation
from amaze.worker.langgraph.handler import Request


def packed(message: BaseMessage) -> Any:
    return tokens.pack("", message) or message


class Listener(BaseCallbackHandler):
    """Hears the model's run, and with `forward` passes its tokens on to the proxy's run."""

    run_inline = raise_error = True

    def __init__(self, request: Request, *, forward: bool) -> None:
        self.result: LLMResult | None = None
        self.chunk: Any = None
        self._request = request
        self._forward = forward

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        """Without this, LangChain would render the messages as text for `on_llm_start`."""

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        self._request.stop_if_cancelled()
        self.chunk = chunk
        if self._forward:
            message = packed(chunk.message) if hasattr(chunk, "message") else None
            info = getattr(chunk, "generation_info", None)
            self._request.channel.tell(Operation.MODEL_TOKEN, token, message, info)

    def on_stream_event(self, event: Any, **kwargs: Any) -> None:
        self._request.stop_if_cancelled()
        if self._forward:
            self._request.channel.tell(Operation.MODEL_EVENT, event)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self.result = response


class _TokenListener(Listener, _StreamingCallbackHandler[Any]):
    """A model streams within `invoke` if one of its handlers has this base."""

    def tap_output_iter(self, run_id: Any, output: Iterator[Any]) -> Iterator[Any]:
        return output

    def tap_output_aiter(self, run_id: Any, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return output


class _EventListener(_TokenListener, _V2StreamingCallbackHandler):
    """With this base, a model streams LangChain's protocol events in the place of tokens."""


LISTENERS: dict[str, type[Listener]] = {
    "result": Listener,
    "tokens": _TokenListener,
    "events": _EventListener,
}
