"""Turns a state into the messages that a model gets."""

import re
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.runnables import Runnable, RunnableLambda

from . import FIELDS, ROOT
from .fields import conversation, request, values_of
from .files import decode
from .setup import SetupError

Prompt = Runnable[Any, list[BaseMessage]]

# Raw blocks, expressions, statements and comments match too, to be passed over.
SINGLE_BRACES = re.compile(
    r"\{%[-+]?\s*raw\b.*?endraw\s*[-+]?%\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|\{(\w+)\}",
    re.DOTALL,
)
_GO_ON = HumanMessage("Now follow your instructions.", name="graph")


def prompt_file(path: str) -> Prompt:
    """The file is read at each call, so an edit needs no restart."""

    def prompt(state: Any) -> list[BaseMessage]:
        try:
            template = decode((ROOT / path).read_bytes())
        except (OSError, UnicodeError) as error:
            advice = "Save it as UTF-8, or compile again for a new draft."
            raise SetupError(f"Cannot read {path}: {error}. {advice}") from error
        return _messages(template, state, path)

    return RunnableLambda(prompt)


def prompt_text(template: str) -> Prompt:
    def prompt(state: Any) -> list[BaseMessage]:
        return _messages(template, state, "A prompt in the spec")

    return RunnableLambda(prompt)


def _messages(template: str, state: Any, source: str) -> list[BaseMessage]:
    asked = request(state)
    values = values_of(state)
    for name in ("input", "question"):
        values[name] = values.get(name) or asked
    names = frozenset([*FIELDS, *values])
    try:
        system = _compile(template, names).render(values).strip()
    except TemplateError as error:
        line = f":{error.lineno}" if hasattr(error, "lineno") else ""
        raise SetupError(f"{source}{line}: {error.message}") from error
    history = _answered(conversation(state)) or [HumanMessage(asked or "Begin.")]
    if isinstance(history[-1], AIMessage):
        # Some providers refuse a conversation that ends with their own turn.
        history = [*history, _GO_ON]
    return [SystemMessage(system), *history] if system else history


def _answered(history: list[BaseMessage]) -> list[BaseMessage]:
    """Providers refuse a conversation in which a tool call has no result."""
    results = {one.tool_call_id for one in history if isinstance(one, ToolMessage)}
    kept = []
    for message in history:
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        answered = [call for call in calls if call["id"] in results]
        if answered == calls:
            kept.append(message)
        elif answered or message.text:
            kept.append(AIMessage(str(message.text), tool_calls=answered))
    return kept


@lru_cache(maxsize=256)
def _compile(template: str, names: frozenset[str]) -> Template:
    def doubled(match: re.Match[str]) -> str:
        return f"{{{{ {match[1]} }}}}" if match[1] in names else match[0]

    environment = SandboxedEnvironment(
        undefined=ChainableUndefined,
        finalize=_as_text,
        trim_blocks=True,
    )
    return environment.from_string(SINGLE_BRACES.sub(doubled, template))


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, Document):
        return value.page_content
    if isinstance(value, BaseMessage):
        return f"{value.type}: {value.text}"
    return "" if value is None else str(value)
