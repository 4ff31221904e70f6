"""An agent's parts, one of each kind that `remote` takes. Each does as little as it can."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.func import task

from amaze import remote


async def extend(text: str) -> str:
    """Add a full stop."""
    return text + "."


class Terse(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "terse"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage("."))])

    async def _agenerate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return self._generate()


class CallsTool(Terse):
    """Asks for one call of the tool, and ends the turn once that has answered."""

    def bind_tools(self, *args: Any, **kwargs: Any) -> Any:
        return self

    async def _agenerate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatResult:
        call = {"name": extend.__name__, "args": {"text": ""}, "id": "1"}
        reply = AIMessage(".", tool_calls=[] if messages[-1].type == "tool" else [call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


TARGETS: dict[str, Any] = {
    "function": extend,
    "tool": tool(extend),
    "task": task(extend),
    "model": Terse(),
    "Runnable": RunnableLambda(extend),
}
for kind, target in TARGETS.items():
    remote(target, graph_id="growth", name=kind)
