"""Asks a model for a list as structured output, so that no heading becomes an item."""

import json
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence
from pydantic import BaseModel, Field, ValidationError

from .models import ChatModel
from .offline import OfflineModel
from .setup import SetupError

_AGAIN = HumanMessage("Now give that as a list.", name="graph")


class Items(BaseModel):
    """The answer, as a list."""

    items: list[str] = Field(description="One entry for each item, and nothing else.")


def ask_for_list(chain: RunnableSequence[Any, Any]) -> Runnable[Any, AIMessage]:
    """Like `chain`, which ends in its model, but the reply's text is a JSON list."""
    *steps, model = chain.steps

    def ask(messages: Any) -> Any:
        client: Any = model.client if isinstance(model, ChatModel) else model
        if isinstance(client, OfflineModel):
            return model | _lines_as_list
        listing = (client.with_structured_output(Items) | _reply).with_fallbacks(
            [RunnableLambda(_refuse)],
            exceptions_to_handle=(OutputParserException, ValidationError),
        )
        if not getattr(model, "tools", None):
            return listing

        # A model that must answer in a schema can call no tool, so tools come first.
        def after_tools(reply: AIMessage) -> Any:
            if reply.tool_calls:
                return reply
            return RunnableLambda(lambda _: [*messages, reply, _AGAIN]) | listing

        return model | after_tools

    return RunnableSequence(*steps, RunnableLambda(ask), name=chain.name)


def items_in(reply: AIMessage) -> list[str]:
    """The items of a reply to `ask_for_list`. A call of a tool has none yet."""
    return [] if reply.tool_calls else list(json.loads(reply.text))


def _reply(answer: Items | None) -> AIMessage:
    if answer is None:
        raise OutputParserException("The model did not use the schema.")
    items = [item.strip() for item in answer.items if item.strip()]
    return AIMessage(json.dumps(items, ensure_ascii=False))


def _lines_as_list(reply: AIMessage) -> AIMessage:
    return reply if reply.tool_calls else _reply(Items(items=reply.text.splitlines()))


def _refuse(_messages: Any) -> AIMessage:
    raise SetupError(
        "The model was asked for a list, and answered with something else. "
        "Set the chain's llm to a model that supports structured output."
    )
