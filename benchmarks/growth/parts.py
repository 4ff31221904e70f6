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


TARGETS: dict[str, Any] = {
    "function": extend,
    "tool": tool(extend),
    "task": task(extend),
    "model": Terse(),
    "Runnable": RunnableLambda(extend),
}
for kind, target in TARGETS.items():
    remote(target, graph_id="growth", name=kind)
