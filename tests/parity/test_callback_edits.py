"""What a callback with `raise_error` changes in place takes effect on the worker."""

import threading

import pytest
from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.graph import START, StateGraph
from langgraph.types import TracePolicy

from tests.parity.harness import served
from tests.parity.models import EchoModel
from tests.parity.states import Box

QUESTION = {"value": "write to ann@example.com"}


@served
def ask_the_model(state):
    return {"value": EchoModel().invoke([HumanMessage(state["value"])])}


@served
async def aask_the_model(state):
    return {"value": await EchoModel().ainvoke([HumanMessage(state["value"])])}


either_handler = pytest.mark.parametrize("handler", [ask_the_model, aask_the_model])


class Mask(BaseCallbackHandler):
    raise_error = run_inline = True

    def on_chat_model_start(self, serialized, messages, **_):
        for message in messages[0]:
            message.content = message.content.replace("ann@example.com", "***")


class Price(AsyncCallbackHandler):
    raise_error = True

    async def on_llm_end(self, response, **_):
        response.generations[0][0].message.response_metadata["cost"] = 0.25


class Prompts(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.heard.append(messages[0][0].content)


@either_handler
def test_model_hears_the_masked_text_and_its_reply_has_the_stamp(sides, handler):
    for side in sides:
        graph, prompts = side.chain(Box, handler).compile(), Prompts()
        reply = side.invoke(graph, QUESTION, {"callbacks": [Mask(), Price(), prompts]})["value"]
        assert (reply.text, reply.response_metadata["cost"]) == ("write to ***", 0.25)
        assert prompts.heard == ["write to ***"]


class MaskTokens(BaseCallbackHandler):
    raise_error = run_inline = True

    def on_llm_new_token(self, token, *, chunk, **_):
        chunk.message.content = token.replace("ann@example.com", "***")


@either_handler
def test_messages_stream_has_the_masked_tokens(sides, handler):
    for side in sides:
        graph, config = side.chain(Box, handler).compile(), {"callbacks": [MaskTokens()]}
        chunks = side.stream(graph, QUESTION, config, stream_mode="messages")
        assert "".join(token.text for token, _ in chunks) == "write to ***"


class Rearrange(BaseCallbackHandler):
    raise_error = True

    def on_chain_start(self, serialized, inputs, **_):
        if "turns" in inputs:
            inputs["turns"].insert(0, SystemMessage("be brief"))
            inputs["turns"][1].name = "ann"
            inputs["tools"] = {**inputs["tools"], "key": "***"}
            inputs["seen"].add(2)
            del inputs["email"]


@served
def pass_live_objects_along(state):
    lock, turn = threading.Lock(), HumanMessage("hi")
    inputs = {"turns": [turn], "tools": {"lock": lock, "key": "k"}, "seen": {1}, "email": "a@b"}
    RunnableLambda(lambda _: None).invoke(inputs)
    same = inputs["turns"][1] is turn, inputs["tools"].pop("lock") is lock
    return {"value": (inputs, same)}


def test_edit_that_moves_things_leaves_the_handler_its_own_objects(sides):
    for side in sides:
        graph = side.chain(Box, pass_live_objects_along).compile()
        result = side.invoke(graph, {"value": None}, {"callbacks": [Rearrange()]})
        assert result["value"][1] == (True, True)


brief = TracePolicy(process_inputs=lambda _: {}, process_outputs=lambda _: {})
inner = StateGraph(Box).add_node("inner", lambda state: state, trace_policy=brief)
traced_briefly = served(inner.add_edge(START, "inner").compile(name="traced_briefly"))


def test_tracer_beside_a_guard_hears_of_a_node_with_a_trace_policy(sides):
    for side in sides:
        tracer, graph = RunCollectorCallbackHandler(), side.chain(Box, traced_briefly).compile()
        side.invoke(graph, {"value": 1}, {"callbacks": [Rearrange(), tracer]})
        [run] = tracer.traced_runs[0].child_runs[0].child_runs[0].child_runs
        assert (run.name, run.outputs) == ("inner", {})


def test_edit_by_a_callback_without_raise_error_stays_on_the_driver(remote):
    mask = Mask()
    mask.raise_error = False
    graph = remote.chain(Box, ask_the_model).compile()
    assert remote.invoke(graph, QUESTION, {"callbacks": [mask]})["value"].text == QUESTION["value"]
