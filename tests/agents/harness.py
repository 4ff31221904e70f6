"""Registers targets, and gives a test either those or their proxies."""

import asyncio
import json
import re
from typing import Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import StateGraph
from langgraph.types import Command

from amaze import remote
from tests.parity.harness import Side

GRAPH_ID = "agents"
THREAD = {"configurable": {"thread_id": "1"}}
USAGE = {"input_tokens": 2, "output_tokens": 3, "total_tokens": 5}

_proxies = {}


def served(target, **options):
    """Register a target and return it. `side(target)` then gives the target or its proxy."""
    _proxies[id(target)] = remote(target, graph_id=GRAPH_ID, **options)
    return target


def proxy_of(target):
    return _proxies[id(target)]


class Plain(Side):
    def __call__(self, target):
        return target

    def call(self, function, *args, **kwargs):
        result = function(*args, **kwargs)
        return self.compare(asyncio.run(result) if asyncio.iscoroutine(result) else result)

    def fails(self, runnable, *args, **kwargs):
        try:
            self.invoke(runnable, *args, **kwargs)
        except Exception as error:
            self.compare([type(error).__name__, str(error)])
            return error
        raise AssertionError("nothing was raised")


class Proxies(Plain):
    remote = True

    def __call__(self, target):
        return proxy_of(target)


class Box(TypedDict):
    value: Any


def one_node(node, state=Box, retry_policy=None, **options):
    builder = StateGraph(state).add_node("node", node, retry_policy=retry_policy)
    return builder.set_entry_point("node").compile(**options)


def answer_all(side, graph, input):
    """Answer each question with its own text in capitals, and return the questions and result."""
    questions = []
    while "__interrupt__" in (result := side.invoke(graph, input, THREAD)):
        asked = side.results.pop()["__interrupt__"]
        questions += sorted(each.value for each in asked)
        answers = {each.id: each.value.upper() for each in asked}
        input = Command(resume=answers if len(asked) > 1 else asked[0].value.upper())
    return side.compare(questions), result


def asking(*calls):
    """An agent's input that makes `Obedient` call these tools, each a name and its arguments."""
    return {"messages": [("user", json.dumps(calls))]}


def tool_calls(*calls):
    """The ids descend, so that their order says nothing of the calls'."""
    listed = [{"name": n, "args": a, "id": f"call-{9 - i}"} for i, (n, a) in enumerate(calls)]
    return AIMessage("", tool_calls=listed)


class Obedient(BaseChatModel):
    """Calls the tools that the question lists, and otherwise repeats the last message."""

    shout: bool = False

    @property
    def _llm_type(self):
        return "obedient"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages, **options))

    def _stream(self, messages, stop=None, run_manager=None, tools=(), **_):
        last = messages[-1]
        if not isinstance(last, ToolMessage) and last.text.startswith("[["):
            for index, call in enumerate(tool_calls(*json.loads(last.text)).tool_calls):
                part = {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"]}
                yield _chunk("", tool_call_chunks=[{**part, "index": index}])
        else:
            yield from map(
                _chunk, re.findall(r"\S+\s*", last.text.upper() if self.shout else last.text)
            )
        about = {"model_name": "obedient", "tools": json.dumps(list(tools), sort_keys=True)}
        yield _chunk("", usage_metadata=USAGE, response_metadata=about, chunk_position="last")


def _chunk(content, **fields):
    return ChatGenerationChunk(message=AIMessageChunk(content, **fields))
