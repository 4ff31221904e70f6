"""A fake chat model whose tokens say when they were made, and the handler that calls it."""

import time
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


class ClockModel(BaseChatModel):
    """Each token is `time.monotonic_ns()`, a clock that the processes of one machine share.

    It reports copies of one chunk straight to the callbacks. Validating each chunk, and adding
    them all up, would cost more than sending them.
    """

    tokens: int
    pause: float

    @property
    def _llm_type(self) -> str:
        return "clock"

    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        chunk = ChatGenerationChunk(message=AIMessageChunk(content="", id="speech"))
        for _ in range(self.tokens):
            if self.pause:
                time.sleep(self.pause)
            chunk.message = chunk.message.model_copy(update={"content": str(time.monotonic_ns())})
            run_manager.on_llm_new_token("", chunk=chunk)
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", id="speech"))])


def speak(state: Any) -> dict[str, Any]:
    ClockModel(tokens=state["tokens"], pause=state["pause"]).invoke("What time is it?")
    return {}
