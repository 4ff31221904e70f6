"""Chat models, with a real client against a local server, and LangChain's standard tests."""

import asyncio
import contextlib
import os
from typing import TypedDict

import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models import BaseChatModel, FakeMessagesListChatModel
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage
from langchain_core.runnables import ConfigurableField
from langchain_core.tools import Tool, tool
from langchain_openai import ChatOpenAI
from langchain_tests import integration_tests, unit_tests
from pydantic import BaseModel, field_validator

import amaze
from amaze import RemoteChatModel
from amaze.local.cluster import _free_port
from tests.agents.harness import GRAPH_ID, Obedient, asking, proxy_of, served
from tests.agents.provider import Provider
from tests.parity import marks
from tests.parity.harness import collect

# The worker inherits the variable, and so the port.
PORT = int(os.environ.setdefault("AGENTS_PROVIDER_PORT", str(_free_port())))
OPTIONS = {"model": "small", "api_key": "none", "base_url": f"http://127.0.0.1:{PORT}/v1"}

gpt = served(ChatOpenAI(**OPTIONS, stream_usage=True, max_retries=0), name="gpt")
obedient = served(Obedient(), name="obedient")
cached = served(Obedient(), name="cached", cache_ttl=60, version="1")
whole = served(FakeMessagesListChatModel(responses=[AIMessage("All at once")]), name="whole")


class Inspector(Obedient):
    """Answers with what a provider would read of its tools."""

    def bind_tools(self, tools, **options):
        seen = [(each.name, each.extras, isinstance(each, Tool)) for each in tools]
        return FakeMessagesListChatModel(responses=[AIMessage(repr([seen, options]))])


inspector = served(Inspector(), name="inspector")


@tool(extras={"cache_control": {"type": "ephemeral"}})
def weather(city: str, days: int = 1) -> str:
    """Look up the weather."""
    return f"Sunny in {city}"


@pytest.fixture(scope="module", autouse=True)
def lasting_provider():
    with Provider(PORT) as provider:
        yield provider


@pytest.fixture
def provider(lasting_provider):
    lasting_provider.requests.clear()
    lasting_provider.hung_up.clear()
    return lasting_provider


def requests_to(provider):
    return [provider.requests.pop(0) for _ in list(provider.requests)]


def test_agent_streams_tokens_and_counts_usage_once(sides):
    for side in sides:
        graph = create_agent(side(obedient), [weather])
        with get_usage_metadata_callback() as usage:
            question = asking(("weather", {"city": "Oslo"}))
            side.stream(graph, question, stream_mode=["messages", "updates"])
        assert side.compare(usage.usage_metadata)["obedient"]["total_tokens"] == 10


def test_model_alone_gives_the_events_that_it_does_locally(sides):
    for side in sides:
        for model in (obedient, whole):
            side.invoke(side(model), "one two")
            side.stream(side(model), "one two")
            side.call(collect, side(model).astream_events("one two"))


def test_provider_gets_the_same_request(sides, provider):
    class City(BaseModel):
        """A class that the worker lacks."""

        name: str

    def plain(count: int):
        """A function as a tool."""

    tools = [weather, City, plain, Tool("simple", str, "Take a string.")]
    for side in sides:
        side.invoke(side(gpt).bind_tools(tools, tool_choice="City", strict=True), "Hi", stop=["."])
        side.stream(side(gpt).bind_tools(tools).bind(temperature=1), "Hi")
        side.invoke(side(gpt).model_copy(update={"model_name": "large"}), "Hi")
        side.compare(requests_to(provider))
        assert isinstance(side(gpt), ChatOpenAI)


def test_callbacks_see_bound_tools_as_tracing_tools_know_them(sides):
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, *args, invocation_params, **kwargs):
            self.params = invocation_params

    for side in sides:
        listener = Listener()
        bound = side(obedient).bind_tools([weather], tool_choice="any")
        side.invoke(bound, "Hi", {"callbacks": [listener]})
        ((kind, function),) = [each.values() for each in listener.params.pop("tools")]
        arguments = list(function.pop("parameters")["properties"])
        side.compare([listener.params, kind, function, arguments])


def test_model_works_within_langchains_wrappers(sides):
    for side in sides:
        model = side(obedient)
        side.batch(model.with_retry().with_fallbacks([model]), ["one", "two"])
        configurable = model.configurable_fields(shout=ConfigurableField("shout"))
        assert side.invoke(configurable, "hi", {"configurable": {"shout": True}}).text == "HI"
        side.compare(list(model.stream_events("one two", version="v3").text))


def test_real_model_binds_tools_with_their_extras(sides):
    for side in sides:
        bound = side(inspector).bind_tools([weather, Tool("simple", str, "Take a string.")], a=1)
        assert "ephemeral" in side.invoke(bound, "Hi").text


@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
def test_structured_output_is_validated_by_a_class_that_only_the_driver_has(
    sides, provider, method
):
    class Joke(BaseModel):
        setup: str
        punchline: str

        @field_validator("setup")
        @classmethod
        def check(cls, setup):
            assert not marks.count("strict"), "not funny"
            return setup.upper()

    class Fields(TypedDict):
        setup: str

    for side in sides:
        chain = side(gpt).with_structured_output(Joke, method=method)
        assert side.invoke(chain, "Hi") == Joke(setup="text", punchline="text")
        side.stream(chain, "Hi")
        side.invoke(side(gpt).with_structured_output(Joke, method=method, include_raw=True), "Hi")
        side.invoke(side(gpt).with_structured_output(Fields, method=method), "Hi")
        side.compare(requests_to(provider))
        marks.add("strict")
        side.fails(chain, "Hi")
        provider.requests.clear()


@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy])
def test_agent_gives_its_structured_response(sides, provider, strategy):
    class Forecast(BaseModel):
        days: int

    for side in sides:
        graph = create_agent(side(gpt), response_format=strategy(Forecast))
        assert side.invoke(graph, {"messages": ["Hi"]})["structured_response"] == Forecast(days=3)
        side.compare(requests_to(provider))


def test_middleware_tells_a_providers_errors_apart(sides, provider):
    for side in sides:
        options = {"max_retries": 1, "initial_delay": 0, "on_failure": "error"}
        retry = ModelRetryMiddleware(retry_on=(openai.RateLimitError,), **options)
        graph = create_agent(side(gpt), middleware=[ModelFallbackMiddleware(side(whole)), retry])
        for status, tries in ((429, 2), (400, 1)):
            result = side.invoke(graph, {"messages": [f"status {status}"]})
            side.results.pop()  # The fallback gives its one message a new id only once.
            assert result["messages"][-1].text == "All at once"
            assert len(requests_to(provider)) == tries
        assert side.fails(side(gpt), "status 429").status_code == 429
        provider.requests.clear()


def test_closing_a_stream_ends_the_request_to_the_provider(worker, provider):
    chunks = proxy_of(gpt).stream("endless")
    next(chunks)

    chunks.close()

    assert provider.hung_up.wait(10)


async def test_cancelling_a_call_ends_the_request_to_the_provider(worker, provider):
    call = asyncio.create_task(proxy_of(gpt).ainvoke("endless", stream=True))
    await asyncio.to_thread(marks.wait_until, lambda: provider.requests, "the request")

    call.cancel()

    await asyncio.wait([call])
    assert await asyncio.to_thread(provider.hung_up.wait, 10)


class Deaf(Obedient):
    async def _astream(self, messages, *args, **options):
        chunk = next(self._stream(messages))
        marks.add("began")
        try:
            while True:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(0.01)
                yield chunk
        finally:
            marks.add("stopped")


deaf = served(Deaf())


@pytest.mark.parametrize("method", ["ainvoke", "astream"])
async def test_model_that_swallows_its_cancellation_stops_at_its_next_token(worker, method):
    reply = getattr(proxy_of(deaf), method)("Hi", stream=True)
    call = asyncio.create_task(reply if method == "ainvoke" else collect(reply))
    await asyncio.to_thread(marks.wait, "began")

    call.cancel()

    await asyncio.wait([call])
    marks.wait("stopped")


def test_model_by_name_needs_no_worker_until_it_is_called():
    model = RemoteChatModel(
        "absent", graph_id=GRAPH_ID, profile={"max_input_tokens": 9}, worker_wait=0
    )
    graph = create_agent(model, [weather])

    assert model.profile == {"max_input_tokens": 9}
    with pytest.raises(amaze.RemoteNodeNotRegistered, match=r"agents\.absent"):
        graph.invoke({"messages": ["Hi"]})


def test_model_by_name_streams_a_model_that_cannot_as_one_chunk(worker):
    chunks = RemoteChatModel("whole", graph_id=GRAPH_ID).stream("Hi")

    assert [chunk.text for chunk in chunks] == ["All at once"]


def test_model_by_name_refuses_the_real_models_options():
    with pytest.raises(amaze.ConfigurationError, match=r"bind\(temperature="):
        RemoteChatModel("gpt", graph_id=GRAPH_ID, temperature=0)


def test_cached_reply_gets_an_id_of_its_own(worker):
    replies = []

    def is_hit():
        calls = marks.count("calls on the worker")
        replies.append(proxy_of(cached).invoke("Hi"))
        return marks.count("calls on the worker") == calls

    marks.wait_until(is_hit, "a hit")

    assert len({reply.id for reply in replies}) == len(replies)


# LangChain's standard tests. Each runs on the target too, which shows that the server is fair.


class StandardModel:
    chat_model_class = ChatOpenAI
    chat_model_params = OPTIONS
    supports_json_mode = True
    model_override_value = "large"

    @pytest.fixture(params=["target", "proxy", "by name"])
    def which(self, request, worker):
        return request.param

    @pytest.fixture
    def model(self, request, which) -> BaseChatModel:
        fields = getattr(request, "param", None) or {}
        if which == "by name":
            return RemoteChatModel("gpt", graph_id=GRAPH_ID, **fields)
        return (gpt if which == "target" else proxy_of(gpt)).model_copy(update=fields)

    @pytest.fixture
    def benchmark(self):
        pytest.skip("It only measures time.")

    vcr = benchmark

    @pytest.fixture
    def snapshot(self, which, monkeypatch):
        if which == "by name":
            pytest.skip("A model that is known by name has nothing to serialize.")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        return lambda name: dumpd(gpt)


class TestModelUnit(StandardModel, unit_tests.ChatModelUnitTests):
    pass


class TestModelIntegration(StandardModel, integration_tests.ChatModelIntegrationTests):
    pass
