"""A retry policy or an `except` block reads the same from an error as it would locally."""

import io
import urllib.error
from http.client import HTTPMessage

import httpx
import pytest
import tenacity
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import RetryPolicy

from tests.parity import marks
from tests.parity.harness import served
from tests.parity.states import Box


def while_handling():
    try:
        raise TimeoutError
    except TimeoutError:
        raise ValueError("no answer") from None


@tenacity.retry(stop=tenacity.stop_after_attempt(2))
def after_retries():
    raise TimeoutError


def with_httpx():
    request = httpx.Request("GET", "https://api.invalid")
    httpx.Response(409, headers={"X-Should-Retry": "true"}, request=request).raise_for_status()


def with_urllib():
    headers = HTTPMessage()
    headers["Retry-After"] = "0"
    raise urllib.error.HTTPError("https://api.invalid", 429, "slow", headers, io.BytesIO())


class VendorResponse:
    def __init__(self):
        self.details = {"reason": "busy"}

    @property
    def status_code(self):
        return 503


def with_a_vendors_response():
    error = ValueError("failed")
    error.response = VendorResponse()
    raise error


POLICIES = {
    while_handling: lambda e: isinstance(e.__context__, TimeoutError) and e.__suppress_context__,
    after_retries: lambda e: (
        isinstance(e.last_attempt.exception(), TimeoutError) and e.last_attempt.attempt_number == 2
    ),
    with_httpx: lambda e: e.response.headers["x-should-retry"] == "true",
    with_urllib: lambda e: e.code == 429 and e.headers.get("retry-after") == "0",
    with_a_vendors_response: lambda e: (
        e.response.status_code == 503 and e.response.details["reason"] == "busy"
    ),
}


@served
def fail_twice_as_told(state):
    if marks.add("tries") < 3:
        globals()[state["value"]]()


@pytest.mark.parametrize("fail", POLICIES, ids=lambda fail: fail.__name__)
def test_retry_policy_finds_what_it_reads(sync_sides, fail):
    policy = RetryPolicy(initial_interval=0.001, jitter=False, retry_on=POLICIES[fail])
    for side in sync_sides:
        graph = side.chain(Box, fail_twice_as_told, retry_policy=policy).compile()
        side.invoke(graph, {"value": fail.__name__})
        assert marks.count("tries") == 3


def test_context_is_the_handlers_even_when_the_caller_is_handling_another_error(sync_sides):
    for side in sync_sides:
        graph = side.chain(Box, fail_twice_as_told).compile()
        try:
            raise KeyError
        except KeyError:
            with pytest.raises(ValueError, match="no answer") as caught:
                side.invoke(graph, {"value": "while_handling"})
        assert type(caught.value.__context__) is TimeoutError


class StoreError(Exception):
    pass


class BusyStore(InMemoryStore):
    def batch(self, ops):
        class Busy(StoreError, TimeoutError):
            retryable = True

        raise Busy("try later")


@served
def survive_the_store(state, runtime: Runtime):
    try:
        runtime.store.get(("notes",), "1")
    except TimeoutError as error:
        return {"value": (isinstance(error, StoreError), error.retryable, error.args)}


def test_stores_error_of_a_type_that_the_worker_lacks_has_each_shared_ancestor(sync_sides):
    for side in sync_sides:
        graph = side.chain(Box, survive_the_store).compile(store=BusyStore())
        assert side.invoke(graph, {"value": None}) == {"value": (True, True, ("try later",))}
