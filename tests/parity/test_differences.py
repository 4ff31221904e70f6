"""What docs/what-cannot-cross.md says is different on a worker."""

import logging
import threading
from contextvars import ContextVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.runtime import Runtime
from langgraph.types import StreamWriter

from amaze import UnserializableValue
from tests.parity.harness import ByName, served
from tests.parity.states import Box

tenant = ContextVar("tenant", default="unset")


@served
def append_in_place(state, runtime: Runtime):
    state["value"]["items"].append("lost")
    runtime.context["spent"] += 1


def test_change_in_place_stays_on_the_worker_with_one_warning_for_each_path(broker_url, caplog):
    graph = ByName(broker_url).chain(Box, append_in_place).compile()
    for _ in range(2):
        result = graph.invoke({"value": {"items": []}}, context={"spent": 0})
        assert result == {"value": {"items": []}}
    assert caplog.text.count('append_in_place changed state["value"]["items"] in place') == 1
    assert caplog.text.count("append_in_place changed runtime.context in place") == 1


@served
def compare_identity(state):
    first, second = state["value"]
    return {"value": (first == second, first is second)}


def test_value_that_occurs_twice_arrives_as_two_equal_values(remote):
    graph = remote.chain(Box, compare_identity).compile()
    assert remote.invoke(graph, {"value": [[1]] * 2}) == {"value": (True, False)}


@served
def read_context_variable(state):
    return {"value": tenant.get()}


def test_context_variable_stays_on_the_driver(remote):
    token = tenant.set("acme")
    result = remote.invoke(remote.chain(Box, read_context_variable).compile(), {"value": None})
    tenant.reset(token)
    assert result == {"value": "unset"}


@served
def look_for_the_pool(state, config):
    return {"value": "pool" in config["configurable"]}


def test_live_config_value_is_dropped_with_one_warning(broker_url, caplog):
    side = ByName(broker_url)
    graph = side.chain(Box, look_for_the_pool).compile()
    config = {"configurable": {"pool": threading.Lock()}}
    with caplog.at_level(logging.WARNING, "amaze"):
        assert [graph.invoke({}, config)["value"] for _ in range(2)] == [False, False]
    assert caplog.text.count('config["configurable"]["pool"]') == 1


@served
def write_a_lock(state, writer: StreamWriter):
    writer(threading.Lock())


def test_custom_chunk_must_be_able_to_cross(remote):
    with pytest.raises(UnserializableValue, match="chunk"):
        remote.stream(remote.chain(Box, write_a_lock).compile(), {}, stream_mode="custom")


class Inputs(BaseCallbackHandler):
    def on_chain_start(self, serialized, inputs, **_):
        self.last = inputs


@served
def pass_a_lock_along(state):
    RunnableLambda(lambda _: None).invoke({"lock": threading.Lock(), "size": 1})


def test_callback_gets_a_placeholder_for_a_live_object(remote):
    inputs = Inputs()
    remote.invoke(remote.chain(Box, pass_a_lock_along).compile(), {}, {"callbacks": [inputs]})
    assert repr(inputs.last) == "{'lock': <_thread.lock>, 'size': 1}"
