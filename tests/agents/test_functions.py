"""Functions, tools and tasks, alone and several to a node."""

import asyncio
import functools
import inspect
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Annotated, Any, TypedDict

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.callbacks import BaseCallbackHandler, CallbackManagerForToolRun
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, RetryPolicy, StreamWriter, interrupt

import amaze
from amaze import AmazeGraph, admin, current_call, record, remote, remote_node
from tests.agents.harness import GRAPH_ID, THREAD, Obedient, asking, proxy_of, served, tool_calls
from tests.parity import marks
from tests.parity.harness import collect


class Box(TypedDict):
    value: Any


def one_node(node, state=Box, retry_policy=None, **options):
    builder = StateGraph(state).add_node("node", node, retry_policy=retry_policy)
    return builder.set_entry_point("node").compile(**options)


def agent(side, *tools, **options):
    return create_agent(Obedient(), [side(each) for each in tools], **options)


# Functions


@served
def scale(values: tuple[int, ...], /, by: int = 2, *more, **named) -> tuple:
    """Multiply each value."""
    return tuple(value * by for value in values), more, named


@served
async def fetch(key):
    if key == "missing":
        raise KeyError(key)
    return {key}


@served
def count(limit):
    yield from range(limit)
    return "done"


@served
async def acount(limit):
    for number in range(limit):
        yield number


@served
def endless():
    try:
        while True:
            yield os.getpid()
            time.sleep(0.01)
    finally:
        marks.add("closed")


@remote(graph_id=GRAPH_ID, max_concurrency=1)
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@served
def injected(
    state, config: RunnableConfig, runtime: Runtime, store: BaseStore, writer: StreamWriter
):
    writer("working")
    store.put(("notes",), "key", {"by": config["configurable"]["user"]})
    return {"value": [runtime.context, runtime.store.get(("notes",), "key").value, config["tags"]]}


class Greeter:
    def __call__(self, name: str) -> str:
        return f"Hello, {name}"


greeter = served(Greeter())
tripled = served(functools.partial(scale, by=3), name="tripled")


def test_function_takes_and_returns_what_it_does_locally(sides):
    for side in sides:
        side.call(side(scale), (1, 2), 3, "more", flag={1})
        side.call(side(fetch), "key")
        side.call(side(greeter), "Ada")
        side.call(side(tripled), (1,))
        with pytest.raises(KeyError):
            side.call(side(fetch), "missing")
        for each in (scale, fetch, greeter, tripled):
            side.compare(
                [str(inspect.signature(side(each))), inspect.iscoroutinefunction(side(each))]
            )
        assert side(scale).__doc__ == "Multiply each value."


def test_generator_streams_and_returns(sides):
    def relay(chunks):
        yield (yield from chunks)

    for side in sides:
        assert side.compare(list(relay(side(count)(2)))) == [0, 1, "done"]
        side.call(collect, side(acount)(3))


def test_closing_a_stream_stops_its_generator(worker):
    chunks = proxy_of(endless)()
    next(chunks)

    chunks.close()

    marks.wait("closed")


def test_recursion_needs_no_second_slot(worker):
    assert factorial(5) == 120
    assert marks.count("calls on the worker") == 1


def test_function_as_a_node_gets_what_langgraph_injects(sides):
    for side in sides:
        graph = one_node(side(injected), store=InMemoryStore())
        config = {"configurable": {"user": "Ada"}, "tags": ["urgent"]}
        side.stream(graph, {"value": 0}, config, context={"a": 1}, stream_mode=["custom", "values"])


def test_argument_that_cannot_cross_is_named(worker):
    with pytest.raises(amaze.UnserializableValue, match=r'\["kwargs"\]\["lock"\].*agents.scale'):
        proxy_of(scale)((), lock=threading.Lock())


@served
def append(items):
    items.append(1)


def test_argument_that_is_changed_in_place_gets_a_warning(worker, caplog):
    proxy_of(append)([])

    assert 'changed call["args"][0] in place' in caplog.text


def test_queue_of_another_kind_is_refused(worker):
    mistaken = remote(RunnableLambda(str), graph_id=GRAPH_ID, name="scale", serve=False)

    with pytest.raises(amaze.UnreadableMessage, match=r"as a Runnable, but .* as a function"):
        mistaken.invoke(1)


@functools.partial(served, timeout=0.1)
async def sleeper():
    await asyncio.sleep(60)


async def test_call_ends_at_its_timeout(worker):
    with pytest.raises(amaze.RemoteNodeTimeout):
        await proxy_of(sleeper)()


class Overriding(BaseTool):
    name: str = "overriding"
    description: str = "Works in invoke."

    def _run(self): ...

    def invoke(self, *args, **kwargs): ...


@pytest.mark.parametrize(
    ("target", "options", "fix"),
    [
        (lambda: 1, {}, "name="),
        (StateGraph(Box), {}, r"builder.compile\(\)"),
        (Greeter, {}, "an instance"),
        ("search", {}, "serve=False"),
        (Overriding(), {}, r"Move its work to _run\(\)"),
        (Greeter(), {"name": "scale"}, "two handlers.*another name"),
        (Obedient(), {"name": "cached", "cache_ttl": 5}, "version="),
        (Greeter(), {"timeout": -1}, "positive number"),
        (Greeter(), {"graph_id": None}, "graph_id="),
    ],
)
def test_target_that_cannot_work_gets_an_error_that_names_the_fix(target, options, fix):
    with pytest.raises(amaze.ConfigurationError, match=fix):
        remote(target, **{"graph_id": GRAPH_ID} | options)


def test_remote_node_on_a_tool_or_task_warns_and_names_remote(caplog, monkeypatch):
    monkeypatch.setattr("amaze.handlers.registry._registered", {})

    @remote_node
    @tool
    def above():
        """Do nothing."""

    @task
    @remote_node
    def below(): ...

    @remote_node
    def node(state): ...

    assert [message.split(" under")[0] for message in caplog.messages] == [
        "above is a tool",
        "below is a task",
    ]
    assert "@remote(graph_id=...)" in caplog.text


# Tools


class Shopper(AgentState):
    user: str
    client: Any


@served
@tool(response_format="content_and_artifact", extras={"cache_control": {"type": "ephemeral"}})
def search(query: str, limit: int = 1):
    """Search the catalogue."""
    return f"Found {query}", {"rows": (limit,)}


@served
@tool
def inspect_runtime(
    runtime: ToolRuntime[int],
    user: Annotated[str, InjectedState("user")],
    store: Annotated[BaseStore, InjectedStore()],
    config: RunnableConfig,
):
    """Report what was injected."""
    runtime.stream_writer("halfway")
    runtime.emit_output_delta("almost")
    store.put(("users",), user, {"turns": len(runtime.state["messages"])})
    return [
        *(runtime.tool_call_id, runtime.context, runtime.store.get(("users",), user).value),
        *(config["configurable"]["thread_id"], runtime.config["metadata"]["langgraph_node"]),
        [(each.name, each.args) for each in runtime.tools],
    ]


@served
@tool
def rename(name: str, call_id: Annotated[str, InjectedToolCallId]):
    """Change the user."""
    return Command(update={"user": name, "messages": [ToolMessage("Done", tool_call_id=call_id)]})


@served
@tool
def hand_off():
    """Go to the parent's other node."""
    return Command(graph=Command.PARENT, goto="billing")


@tool
def refuse(reason: str):
    """Fail."""
    raise ToolException(reason) if reason == "handled" else LookupError(reason)


refuse.handle_tool_error = True
served(refuse)


@served
@tool
def flaky():
    """Fail once."""
    key = current_call().idempotency_key if amaze.handlers.current.running.get() else "plain"
    if marks.add(key) == 1:
        raise ConnectionError
    return "Worked"


@served
@tool
def approve(item: str, delay: float = 0):
    """Ask first."""
    marks.add(item)
    time.sleep(delay)
    return f"{item}: {interrupt(item)}"


class Counter(BaseTool):
    name: str = "counter"
    description: str = "Count the letters."
    extra: int = 1

    def _run(self, text: str, run_manager: CallbackManagerForToolRun | None = None) -> int:
        run_manager.on_text("counting")
        return RunnableLambda(len).invoke(text, {"callbacks": run_manager.get_child()}) + self.extra


counter = served(Counter())
simple = served(Tool("simple", lambda text: text[::-1], "Reverse the text."))


@tool
@remote(graph_id=GRAPH_ID)
async def where(runtime: ToolRuntime) -> str:
    """Say where this runs."""
    return f"{os.getpid()} {runtime.tool_call_id}"


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.events = []

    def hear(self, first, *args, run_id, parent_run_id=None, **kwargs):
        self.events.append((first, run_id, parent_run_id, kwargs.get("name"), kwargs.get("tags")))

    on_tool_start = on_tool_end = on_text = on_chain_start = on_chain_end = hear


def test_tool_alone_answers_and_reports_as_it_does_locally(sides):
    for side in sides:
        listener = Listener()
        config = {"callbacks": [listener], "tags": ["mine"]}
        side.invoke(side(search), tool_calls(("search", {"query": "hats"})).tool_calls[0], config)
        side.invoke(side(counter), {"text": "four"}, config)
        side.invoke(side(simple), "abc", config)
        side.fails(side(search), {"limit": "many"})
        side.compare(listener.events)
        assert isinstance(side(counter), Counter)
        assert side(search).extras == search.extras


def test_agent_streams_and_saves_as_it_does_with_local_tools(sides):
    tools = search, inspect_runtime, rename, refuse, counter, simple
    calls = [
        ("search", {"query": "hats"}),
        ("search", {"limit": "many"}),
        ("inspect_runtime", {}),
        ("rename", {"name": "Bob"}),
        ("refuse", {"reason": "handled"}),
    ]
    for side in sides:
        options = {"checkpointer": InMemorySaver(), "store": InMemoryStore()}
        graph = agent(side, *tools, state_schema=Shopper, **options)
        for call in calls:
            modes = ["updates", "messages", "custom", "tools"]
            side.stream(graph, asking(call) | {"user": "Ada"}, THREAD, context=7, stream_mode=modes)
        side.compare([each.values for each in graph.get_state_history(THREAD)])
        side.fails(graph, asking(("refuse", {"reason": "unhandled"})), THREAD)


def test_tool_hands_off_to_the_parent_graph(sides):
    for side in sides:
        builder = StateGraph(MessagesState).add_node("agent", agent(side, hand_off))
        builder.add_node("billing", lambda state: {"messages": [("ai", "Billing here")]})
        result = side.invoke(builder.set_entry_point("agent").compile(), asking(("hand_off", {})))
        assert result["messages"][-1].text == "Billing here"


def test_state_travels_only_to_a_tool_that_asks_for_it(remote_side):
    graph = agent(remote_side, search, inspect_runtime, state_schema=Shopper, store=InMemoryStore())
    state = {"user": "Ada", "client": threading.Lock()}

    remote_side.invoke(graph, asking(("search", {"query": "hats"})) | state)
    with pytest.raises(amaze.UnserializableValue, match=r'\["state"\]\["client"\]'):
        remote_side.invoke(graph, asking(("inspect_runtime", {})) | state)


def test_live_context_fails_only_a_tool_that_asks_for_the_runtime(remote_side):
    graph = agent(remote_side, search, inspect_runtime, state_schema=Shopper, store=InMemoryStore())
    context = {"client": threading.Lock()}

    remote_side.invoke(graph, asking(("search", {"query": "hats"})), context=context)
    with pytest.raises(amaze.UnserializableValue, match=r'context\["client"\]'):
        remote_side.invoke(graph, asking(("inspect_runtime", {})) | {"user": ""}, context=context)


async def test_decorators_work_in_either_order_even_across_the_two_sides(worker):
    @tool(response_format="content_and_artifact")
    @remote(graph_id=GRAPH_ID, name="search", serve=False)
    def declared(query: str, limit: int = 1):
        """Search the catalogue."""
        raise NotImplementedError

    calls = asking(("where", {}), ("declared", {"query": "hats"}))
    result = await create_agent(Obedient(), [where, declared]).ainvoke(calls)

    assert [each.text for each in result["messages"][2:4]] == [f"{worker.pid} call-9", "Found hats"]


def test_middleware_approves_and_retries_a_tool_under_one_key(sides):
    for side in sides:
        retry = ToolRetryMiddleware(max_retries=1, initial_delay=0, jitter=False)
        middleware = [HumanInTheLoopMiddleware({"flaky": True}), retry]
        graph = agent(side, flaky, middleware=middleware, checkpointer=InMemorySaver())
        graph.invoke(asking(("flaky", {})), THREAD)
        result = side.invoke(graph, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
        assert result["messages"][-1].text == "Worked"


def answer_all(side, graph, input):
    """Answer each question with its own text in capitals, and return the questions and result."""
    questions = []
    while "__interrupt__" in (result := side.invoke(graph, input, THREAD)):
        asked = side.results.pop()["__interrupt__"]
        questions += sorted(each.value for each in asked)
        answers = {each.id: each.value.upper() for each in asked}
        input = Command(resume=answers if len(asked) > 1 else asked[0].value.upper())
    return side.compare(questions), result


def test_parallel_tools_of_an_agent_each_get_their_own_answer(sides):
    calls = asking(("approve", {"item": "a"}), ("approve", {"item": "b"}))
    for side in sides:
        _, result = answer_all(side, agent(side, approve, checkpointer=InMemorySaver()), calls)
        assert [each.text for each in result["messages"][2:4]] == ["a: A", "b: B"]


def test_parallel_tools_of_one_node_ask_in_the_models_order_whatever_their_speed(remote_side):
    def late(request, run):
        time.sleep(0.05 * (request.tool_call["args"]["item"] == "a"))
        return run(request)

    node = ToolNode([proxy_of(approve)], wrap_tool_call=None if remote_side.asynchronous else late)
    graph = one_node(node, MessagesState, checkpointer=InMemorySaver())
    calls = [("approve", {"item": item, "delay": 0.05 * (item == "a")}) for item in "abc"]

    questions, result = answer_all(remote_side, graph, {"messages": [tool_calls(*calls)]})

    assert questions == ["a", "b", "c"]
    assert [each.text for each in result["messages"][1:]] == ["a: A", "b: B", "c: C"]


# Several calls in one node


@served
def ask(question):
    marks.add(question)
    return interrupt(question)


@served
def key_of(label):
    return current_call().idempotency_key


@served
def keys_within(label):
    return proxy_of(key_of)("inner")


def test_each_call_of_a_node_has_its_own_questions(sides):
    for side in sides:
        asks = side(ask)

        def node(state, ask=asks):
            return {"value": [ask("a"), interrupt("b"), ask("c"), ask("d")]}

        graph = one_node(node, checkpointer=InMemorySaver())
        assert answer_all(side, graph, {"value": 0})[1]["value"] == ["A", "B", "C", "D"]
        side.compare([marks.count(question) for question in "acd"])


def test_each_call_has_its_own_key_which_outlasts_a_retry_and_any_order(worker):
    tries = []

    def node(state):
        labels = ["x", "y"] if tries else ["y", "x"]
        keys = {label: proxy_of(key_of)(label) for label in labels}
        keys |= {f"in {label}": proxy_of(keys_within)(label) for label in labels}
        tries.append(keys | {"x again": proxy_of(key_of)("x")})
        if len(tries) % 2:
            raise ConnectionError

    graph = one_node(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph.invoke({"value": 0})
    graph.invoke({"value": 0})

    assert tries[0] == tries[1]
    assert len({*tries[1].values(), *tries[3].values()}) == 10


def asks_its_input(state):
    return {"value": interrupt(state["value"])}


inner = one_node(asks_its_input)


@served
def run_inner(value, delay):
    time.sleep(delay)
    return inner.invoke({"value": value})["value"]


def test_parallel_calls_that_run_graphs_keep_their_checkpoints_apart(worker):
    def node(state):
        with ThreadPoolExecutor() as pool:
            first = pool.submit(copy_context().run, proxy_of(run_inner), "a", 0.2)
            marks.wait_until(lambda: marks.count("calls on the worker") > len(runs) * 2, "the call")
            second = pool.submit(copy_context().run, proxy_of(run_inner), "b", 0)
            runs.append(None)
            return {"value": [first.result(), second.result()]}

    runs = []
    graph = one_node(node, checkpointer=InMemorySaver())

    results = [graph.invoke(input, THREAD) for input in ({"value": 0}, Command(resume="A"))]

    assert [result["__interrupt__"][0].value for result in results] == ["a", "b"]
    assert graph.invoke(Command(resume="B"), THREAD) == {"value": ["A", "B"]}


# Tasks


@served
@task
def meet(name, others):
    marks.add("arrived")
    marks.wait("arrived", others)
    return name


@served
@task(retry_policy=RetryPolicy(initial_interval=0, jitter=False), cache_policy=CachePolicy())
def shaky(number):
    if marks.add("tries") == 1:
        raise ConnectionError
    return helper(number).result()


@task
def helper(number):
    return number + 1


def test_tasks_run_in_parallel_and_not_again_on_resume(sides):
    for side in sides:
        meeting = side(meet)

        @entrypoint(checkpointer=InMemorySaver())
        def workflow(names, meet=meeting):
            futures = [meet(name, len(names)) for name in names]
            return [future.result() for future in futures], interrupt("Go on?")

        workflow.invoke(["a", "b", "c"], THREAD)
        side.stream(workflow, Command(resume="yes"), THREAD)
        assert marks.count("arrived") == 3
        side.compare(len(list(workflow.get_state_history(THREAD))))


def test_task_is_retried_and_cached_by_its_policies(sides):
    for side in sides:
        shaking = side(shaky)

        @entrypoint(cache=InMemoryCache())
        def workflow(number, shaking=shaking):
            return shaking(number).result()

        assert [side.invoke(workflow, 1), side.invoke(workflow, 1)] == [2, 2]
        assert marks.count("tries") == 2


# Context variables, the cache and the run log

tenant = amaze.register_context_var(ContextVar("tenant", default="nobody"))


@functools.partial(served, cache_ttl=60)
def whose(label):
    return tenant.get(), marks.add("runs")


@remote_node(GRAPH_ID)
async def whose_node(state):
    return {"value": tenant.get()}


def as_tenant(name, function, *args):
    def run():
        tenant.set(name)
        return function(*args)

    return copy_context().run(run)


def test_handler_sees_the_callers_variable_and_the_cache_tells_its_values_apart(worker):
    graph = AmazeGraph(Box, graph_id=GRAPH_ID).remote_node("whose_node")
    graph = graph.set_entry_point("whose_node").compile()
    call = proxy_of(whose)

    assert as_tenant("acme", graph.invoke, {"value": 0}) == {"value": "acme"}
    assert [as_tenant("acme", call, 1), call(1)] == [("acme", 1), ("nobody", 2)]
    marks.wait_until(lambda: as_tenant("acme", call, 1) == as_tenant("acme", call, 1), "a hit")
    assert as_tenant("other", call, 1)[0] == "other"


def test_two_variables_with_one_name_are_refused():
    with pytest.raises(amaze.ConfigurationError, match="Rename one"):
        amaze.register_context_var(ContextVar("tenant"))


@pytest.fixture
def records(cluster):
    with admin.records(cluster.url) as records:
        yield records


def test_recorded_agent_logs_each_call_as_a_step_within_its_node(remote_side, records):
    run_id = f"recorded-{remote_side.asynchronous}"
    graph = record(agent(remote_side, search), graph_id="shop").with_config(tags=["copied"])
    calls = asking(("search", {"query": "hats"}), ("search", {"query": "caps"}))

    remote_side.invoke(graph, calls, {"metadata": {"amaze_run_id": run_id}})

    marks.wait_until(lambda: getattr(records.runs.get(run_id), "status", "") == "done", "the run")
    exits = [each for each in records.runs.events(run_id) if each["event"] == "node-exit"]
    steps = [(each["path"], each["queue"]) for each in exits if "queue" in each]
    assert steps == [(["tools"], "agents.search")] * 2
    assert records.runs.get(run_id).graph_id == "shop"


@served
def broken():
    raise ValueError("broken for good")


def test_call_outside_any_run_is_counted_and_its_failure_listed(worker, records):
    with pytest.raises(ValueError, match="for good"):
        proxy_of(broken)()

    marks.wait_until(lambda: "broken" in [c.node_name for c in records.failures.latest(50)], "it")
    assert records.traffic.totals()["agents.broken"]["errors"] == 1


def test_recorded_entrypoint_is_in_the_run_log(worker, records):
    workflow = record(entrypoint()(lambda name: proxy_of(meet)(name, 1).result()), graph_id="flow")

    assert workflow.invoke("a", {"metadata": {"amaze_run_id": "flow"}}) == "a"

    runs = records.runs
    marks.wait_until(lambda: getattr(runs.get("flow"), "status", "") == "done", "the run")
