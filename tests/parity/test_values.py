"""Values whose class or state is more than a name and its fields."""

import functools
import json
import os
import uuid
from enum import Enum
from typing import Generic, Literal, TypeVar

import pytest
from langchain_core.messages import ToolMessage
from pydantic import BaseModel, RootModel, create_model

from amaze import UnserializableValue
from tests.parity.harness import ByName, Local, served
from tests.parity.states import Box

T = TypeVar("T")


class Plan(BaseModel):
    steps: list[str] = []


@served
def plan_the_weeks(state):
    week = state["value"]
    return {"value": create_model("Plan", **{week: (str, ...)})(**{week: "run"})}


def test_class_made_at_run_time_is_refused_rather_than_taken_for_its_namesake(remote):
    with pytest.raises(UnserializableValue, match=r'\["value"\] .*Plan.*made at run time'):
        remote.invoke(remote.chain(Box, plan_the_weeks).compile(), {"value": "week1"})


def test_class_made_at_run_time_crosses_where_both_sides_have_made_it(sides):
    made_here = create_model("Plan", week2=(str, ...))
    for side in sides:
        plan = side.invoke(side.chain(Box, plan_the_weeks).compile(), {"value": "week2"})["value"]
        assert type(plan).model_fields.keys() == made_here.model_fields.keys()


class Hit(BaseModel):
    title: str


class Page(BaseModel, Generic[T]):
    items: list[T]


@served
def turn_a_page(state):
    return {"value": Page[Hit | Literal[state["value"]]](items=[Hit(title="owls")])}


def test_generic_model_first_parametrised_in_the_node_crosses(remote):
    unseen = {"value": uuid.uuid4().hex}
    page = remote.invoke(remote.chain(Box, turn_a_page).compile(), unseen)["value"]
    expected = Local().chain(Box, turn_a_page).compile().invoke(unseen)["value"]
    assert (type(page), page) == (type(expected), expected)


class Ticket(BaseModel):
    @functools.cached_property
    def number(self):
        return uuid.uuid4()


@served
def read_the_number(state):
    ticket = Ticket()
    return {"value": (state["value"].number, ticket.number, ticket)}


def test_cached_property_that_was_read_keeps_its_value_both_ways(sides):
    for side in sides:
        ours = Ticket()
        before, graph = ours.number, side.chain(Box, read_the_number).compile()
        read, number, theirs = side.invoke(graph, {"value": ours})["value"]
        assert (read, number) == (before, theirs.number)


def completion(request):
    import httpx2

    content = json.dumps({"mood": "calm", "hits": [{"title": "owls"}], "scores": [1]})
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return httpx2.Response(200, json={"id": "1", "model": "m", "choices": [choice]})


@served
def answer_in_a_schema(state):
    import httpx2
    from langchain_openai import ChatOpenAI

    # With the process in their names, no other process has these classes.
    mood = Enum(f"Mood{os.getpid()}", {"CALM": "calm"}, type=str)
    fields = {"mood": (mood, ...), "hits": (list[Hit], ...), "scores": (RootModel[list[int]], ...)}
    schema = create_model(f"Answer{os.getpid()}", **fields)
    client = httpx2.Client(transport=httpx2.MockTransport(completion))
    options = {"base_url": "http://model.invalid", "api_key": "none", "disable_streaming": True}
    model = ChatOpenAI(model="m", http_client=client, **options)
    return {"value": model.with_structured_output(schema, include_raw=True).invoke("hi")["raw"]}


def test_structured_reply_has_plain_data_where_the_driver_lacks_its_class(broker_url):
    def parsed_on(side):
        graph = side.chain(Box, answer_in_a_schema).compile()
        (_, (streamed, _)), (_, update) = graph.stream({}, stream_mode=["messages", "updates"])
        replies = streamed, update["answer_in_a_schema"]["value"]
        return [reply.additional_kwargs["parsed"] for reply in replies]

    expected = [parsed.model_dump(mode="json") for parsed in parsed_on(Local())]
    assert parsed_on(ByName(broker_url)) == expected


@served
def total_the_sales(state):
    sales = state["value"]
    totals = sales.groupby("shop")["sold"].sum()
    return {"value": [ToolMessage("done", tool_call_id="1", artifact=totals), sales.index[-1]]}


def test_pandas_values_cross_both_ways_and_as_a_tools_artifact(broker_url):
    import pandas as pd

    days = pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin")
    state = {"value": pd.DataFrame({"shop": list("aba"), "sold": [1, 2, 3]}, days)}
    (expected, last), (message, stamp) = (
        side.chain(Box, total_the_sales).compile().invoke(state)["value"]
        for side in (Local(), ByName(broker_url))
    )
    pd.testing.assert_series_equal(message.artifact, expected.artifact)
    assert repr(stamp) == repr(last)
