"""Chat models, which connect at their first call."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableLambda

from .offline import OfflineModel
from .setup import require, say_once
from .tools import expand

# Each provider's class, and the variable without which it stays offline.
PROVIDERS = {
    "openai": ("ChatOpenAI", "OPENAI_API_KEY"),
    "anthropic": ("ChatAnthropic", "ANTHROPIC_API_KEY"),
    "groq": ("ChatGroq", "GROQ_API_KEY"),
    "ollama": ("ChatOllama", "OLLAMA_HOST"),
}
# Where a provider's package has no profile of a model, these take no temperature.
_REASONING_MODEL = re.compile(r"claude-|o\d")


class ChatModel(RunnableLambda[Any, Any]):
    """A provider's model with its tools. `client` is LangChain's own object."""

    def __init__(
        self,
        provider: str,
        model: str,
        *,
        temperature: float,
        tools: Sequence[Any] = (),
    ) -> None:
        super().__init__(self._with_tools, name=model)
        self.provider = provider
        self.options: dict[str, Any] = {"model": model, "temperature": temperature}
        self.tools = tools

    @cached_property
    def client(self) -> BaseChatModel:
        name = self.provider
        class_name, variable = PROVIDERS[name]
        if not os.environ.get(variable, "").strip():
            say_once(f"{variable} is not set, so an offline model answers for {name}.")
            return OfflineModel()
        package = require(f"langchain_{name}", f"langchain-{name}", name)
        build: Callable[..., BaseChatModel] = getattr(package, class_name)
        model, options = self.options["model"], dict(self.options)
        temperature = options.pop("temperature", None)
        plain = build(**options)
        profile: dict[str, Any] = dict(plain.profile or {})
        if profile.get("status") == "deprecated":
            say_once(f"langchain-{name} marks {model} deprecated. Set a newer one.")
        if profile.get("temperature", not _REASONING_MODEL.match(model)):
            return build(**self.options)
        if temperature:
            say_once(f"{model} takes no temperature, so {temperature} is left out.")
        return plain

    def _with_tools(self, _messages: Any) -> Runnable[Any, Any]:
        # A RunnableLambda calls the Runnable that its function returns.
        tools = expand(self.tools)
        return self.client.bind_tools(tools) if tools else self.client
