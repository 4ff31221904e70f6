"""The script of SDK calls. Each scenario yields the answers that the two servers must agree on."""

import contextlib
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import httpx
from langgraph.graph import START, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk.client import SyncLangGraphClient

from conformance.server import graphs

Answers = Iterator[Any]
Scenario = Callable[[SyncLangGraphClient], Answers]

SCENARIOS: dict[str, Scenario] = {}

_TRAIL: Any = {"trail": ["in"]}
_GREETING: Any = {"messages": [{"role": "user", "content": "Hello"}]}
_MODES: list[Any] = ["values", "updates", "custom", "tasks", "checkpoints", "debug"]


def scenario(function: Scenario) -> Scenario:
    SCENARIOS[function.__name__] = function
    return function


@scenario
def assistants(client: SyncLangGraphClient) -> Answers:
    yield client.assistants.search(sort_by="graph_id", sort_order="asc", limit=3, offset=1)
    yield client.assistants.search(name="ech", select=["graph_id", "name"])
    yield client.assistants.search(metadata={"created_by": "nobody"})
    for graph_id in ("echoes", "steps"):
        (found,) = client.assistants.search(graph_id=graph_id)
        yield client.assistants.get(found["assistant_id"])
        yield client.assistants.get_schemas(found["assistant_id"])
    yield client.assistants.get_graph("nested")
    yield client.assistants.get_graph("nested", xray=True)
    yield _status(client.assistants.get, _new_id())


@scenario
def threads(client: SyncLangGraphClient) -> Answers:
    team, ids = _new_id(), [_new_id() for _ in range(3)]
    for number, thread in enumerate(ids):
        metadata = {"team": team, "number": number, "nested": {"a": 1, "b": 2}}
        yield client.threads.create(thread_id=thread, metadata=metadata)
    yield _status(client.threads.create, thread_id=ids[0])
    yield client.threads.create(thread_id=ids[0], metadata={"other": 1}, if_exists="do_nothing")
    yield client.threads.get_state(ids[0])
    yield client.threads.get_history(ids[0])
    yield _status(client.threads.update_state, ids[0], _TRAIL)
    yield client.runs.wait(ids[1], "asks", input=_TRAIL)
    searches: list[dict[str, Any]] = [
        {},
        {"sort_by": "created_at", "sort_order": "asc", "limit": 2, "offset": 1},
        {"sort_by": "updated_at"},
        {"status": "interrupted"},
        {"ids": ids[:1], "select": ["thread_id", "status"]},
    ]
    for search in searches:
        yield client.threads.search(metadata={"team": team}, **search)
    yield client.threads.search(metadata={"team": team, "nested": {"a": 1}, "number": 2})
    client.threads.delete(ids[1])
    for call in (client.threads.get, client.threads.get_state, client.threads.delete):
        yield _status(call, ids[1])
    yield _status(client.runs.list, ids[1])
    yield _status(client.runs.create, ids[1], "steps", input=_TRAIL)
    yield client.runs.wait(
        ids[1], "steps", input=_TRAIL, metadata={"owner": "ada"}, if_not_exists="create"
    )
    yield client.threads.get(ids[1])


@scenario
def runs(client: SyncLangGraphClient) -> Answers:
    thread = client.threads.create(metadata={"team": "bees"})["thread_id"]
    created: list[Any] = []
    run = client.runs.create(
        thread, "steps", input=_TRAIL, metadata={"owner": "ada"}, on_run_created=created.append
    )
    yield run
    yield client.runs.join(thread, run["run_id"])
    yield client.runs.get(thread, run["run_id"])
    yield client.runs.wait(thread, "steps", input=_TRAIL, on_run_created=created.append)
    yield _stream(client, None, "steps", input=_TRAIL, on_run_created=created.append)
    yield created
    yield client.runs.list(thread)
    yield client.runs.list(thread, offset=1, status="success", select=["run_id", "status"])
    yield client.runs.list(thread, status="error")
    yield client.threads.get(thread)
    yield _status(client.runs.get, thread, _new_id())
    yield _status(client.runs.cancel, thread, run["run_id"])
    yield _status(client.runs.create, thread, "missing", input=_TRAIL)


@scenario
def runs_without_a_thread(client: SyncLangGraphClient) -> Answers:
    yield client.runs.wait(None, "asks", input=_TRAIL)
    created: list[Any] = []
    yield client.runs.wait(
        None, "steps", input=_TRAIL, on_completion="keep", on_run_created=created.append
    )
    yield client.threads.get_state(created[0]["thread_id"])
    yield client.runs.create(None, "steps", input=_TRAIL)["status"]


@scenario
def config_and_context(client: SyncLangGraphClient) -> Answers:
    options: list[dict[str, Any]] = [
        {},
        {"context": {"city": "Oslo", "unknown": 1}, "metadata": {"owner": "ada"}},
        {"config": {"configurable": {"city": "Bergen", "color": "red"}, "tags": ["a"]}},
        {"config": {"metadata": {"owner": "bo"}}},
    ]
    for each in options:
        yield client.runs.wait(None, "echoes", input=_TRAIL, **each)


@scenario
def stream_modes(client: SyncLangGraphClient) -> Answers:
    for mode in _MODES:
        yield _stream(client, _thread(client), "asks", input=_TRAIL, stream_mode=mode)
    yield _stream(client, _thread(client), "steps", input=_TRAIL, stream_mode=_MODES[:3])
    yield list(client.runs.stream(None, "asks", input=_TRAIL, version="v2"))


@scenario
def messages(client: SyncLangGraphClient) -> Answers:
    for modes in (["messages"], ["messages-tuple"], ["messages-tuple", "values"]):
        thread = _thread(client)
        yield _stream(client, thread, "agent", input=_GREETING, stream_mode=modes)
    yield client.threads.get_state(thread)


@scenario
def callback_events(client: SyncLangGraphClient) -> Answers:
    yield _stream(client, _thread(client), "chat", input=_GREETING, stream_mode="events")


@scenario
def subgraphs(client: SyncLangGraphClient) -> Answers:
    thread = _thread(client)
    yield _stream(
        client, thread, "nested", input=_TRAIL, stream_mode=_MODES[:3], stream_subgraphs=True
    )
    yield (state := client.threads.get_state(thread))
    yield client.threads.get_state(thread, subgraphs=True)
    inner = state["tasks"][0]["checkpoint"]
    yield client.threads.get_state(thread, inner)
    yield client.threads.get_history(thread, checkpoint=inner)
    yield _stream(client, thread, "nested", command={"resume": "yes"}, stream_mode="updates")
    for mode in ("debug", "checkpoints"):
        yield _stream(client, thread, "nested", input=_TRAIL, stream_mode=mode)
    options: Any = {"input": _GREETING, "stream_subgraphs": True}
    for mode in ("messages", "messages-tuple"):
        yield _stream(client, _thread(client), "nested_chat", stream_mode=mode, **options)


@scenario
def interrupts(client: SyncLangGraphClient) -> Answers:
    thread = _thread(client)
    yield _stream(client, thread, "asks", input=_TRAIL, stream_mode=["values", "updates"])
    yield client.threads.get(thread)
    yield (state := client.threads.get_state(thread))
    yield client.runs.list(thread)
    yield client.runs.wait(thread, "asks", command={"resume": {state["interrupts"][0]["id"]: 1}})
    yield client.threads.get(thread)
    yield client.runs.wait(thread, "asks", input=_TRAIL)
    yield client.runs.wait(thread, "asks", command={"resume": False, "update": {"trail": ["new"]}})
    send: Any = {"node": "second", "input": {}}
    yield client.runs.wait(thread, "asks", command={"goto": send})


@scenario
def static_interrupts(client: SyncLangGraphClient) -> Answers:
    stops: list[dict[str, Any]] = [{"interrupt_before": ["second"]}, {"interrupt_after": "*"}]
    for stop in stops:
        thread = _thread(client)
        yield _stream(client, thread, "steps", input=_TRAIL, stream_mode="updates", **stop)
        yield client.threads.get(thread)
        yield client.runs.wait(thread, "steps")


@scenario
def errors(client: SyncLangGraphClient) -> Answers:
    thread = _thread(client)
    yield _stream(client, thread, "fails", input=_TRAIL)
    yield client.threads.get(thread)
    yield client.threads.get_state(thread)
    yield (listed := client.runs.list(thread))
    yield client.runs.join(thread, listed[0]["run_id"])
    yield _stream(client, None, "fails", input=_TRAIL, stream_mode="tasks")
    yield client.runs.wait(None, "fails", input=_TRAIL, raise_error=False)
    yield client.runs.wait(None, "steps", raise_error=False)
    yield client.runs.wait(
        None, "steps", input=_TRAIL, config={"recursion_limit": 1}, raise_error=False
    )
    yield client.runs.wait(thread, "steps", input=_TRAIL)
    yield client.threads.get(thread)


@scenario
def history_and_forks(client: SyncLangGraphClient) -> Answers:
    thread = _thread(client)
    client.runs.wait(thread, "steps", input=_TRAIL)
    yield (history := client.threads.get_history(thread))
    middle = history[1]["checkpoint"]
    before: Any = {"configurable": middle}
    yield client.threads.get_history(thread, limit=1, before=before)
    yield client.threads.get_history(thread, metadata={"source": "input"})
    yield client.threads.get_state(thread, middle)
    yield client.threads.get_state(thread, checkpoint_id=middle["checkpoint_id"])["values"]
    yield client.runs.wait(thread, "steps", checkpoint_id=middle["checkpoint_id"])
    yield (fork := client.threads.update_state(thread, {"trail": ["fork"]}, checkpoint=middle))
    yield client.threads.get(thread)["status"]
    yield _stream(client, thread, "steps", checkpoint=fork["checkpoint"])
    yield client.runs.wait(thread, "steps", input=_TRAIL, checkpoint=middle)
    yield client.threads.get_history(thread, limit=20)
    yield _status(client.threads.update_state, thread, _TRAIL, as_node="missing")
    seeded = client.threads.create(graph_id="steps")["thread_id"]
    yield client.threads.update_state(seeded, _TRAIL, as_node="first")
    yield client.runs.wait(seeded, "steps")


@scenario
def durability(client: SyncLangGraphClient) -> Answers:
    modes: list[Any] = ["sync", "async", "exit"]
    for mode in modes:
        thread = _thread(client)
        client.runs.wait(thread, "steps", input=_TRAIL, durability=mode)
        yield [state["values"] for state in client.threads.get_history(thread)]


@scenario
def joining_a_stream(client: SyncLangGraphClient) -> Answers:
    thread = _thread(client)
    run = client.runs.create(
        thread, "steps", input=_TRAIL, stream_mode=["values", "custom"], stream_resumable=True
    )["run_id"]
    client.runs.join(thread, run)
    parts = list(client.runs.join_stream(thread, run, last_event_id="-1"))
    yield [part[:2] for part in parts]
    joins: list[dict[str, Any]] = [
        {},
        {"last_event_id": parts[0].id},
        {"last_event_id": parts[-1].id},
        {"last_event_id": "-1", "stream_mode": "custom"},
    ]
    for join in joins:
        yield [part[:2] for part in client.runs.join_stream(thread, run, **join)]


@scenario
def busy_thread(client: SyncLangGraphClient) -> Answers:
    with _busy(client) as (thread, first):
        yield client.threads.get(thread)["status"]
        yield _status(client.runs.create, thread, "waits", input={}, multitask_strategy="reject")
        yield _status(client.threads.update_state, thread, _TRAIL)
        second, third = (client.runs.create(thread, "waits", input=_TRAIL) for _ in range(2))
        yield client.runs.list(thread)
        client.runs.cancel(thread, second["run_id"], wait=True)
    yield client.runs.join(thread, third["run_id"])["trail"]
    yield client.runs.list(thread)

    with _busy(client) as (thread, first):
        client.runs.cancel(thread, first, wait=True)
        yield client.runs.get(thread, first)
        yield client.runs.join(thread, first)["trail"]
        yield client.threads.get(thread)["status"]

    with _busy(client) as (thread, first):
        yield client.runs.wait(thread, "waits", input={"gate": ""}, multitask_strategy="interrupt")
        yield client.runs.list(thread)


@scenario
def remote_graph(client: SyncLangGraphClient) -> Answers:
    remote = RemoteGraph("asks", sync_client=client)
    config: Any = {"configurable": {"thread_id": _new_id()}}
    yield RemoteGraph("steps", sync_client=client).invoke(_TRAIL)
    yield list(remote.stream(_TRAIL, config, stream_mode="updates"))
    yield remote.get_state(config).interrupts
    yield remote.invoke(Command(resume="yes"), config)
    yield remote.get_state(remote.update_state(config, _TRAIL)).values
    yield [state.next for state in remote.get_state_history(config)]
    yield remote.get_graph().draw_mermaid()

    builder = StateGraph(graphs.Trail).add_node("remote", RemoteGraph("steps", sync_client=client))
    parent = builder.add_edge(START, "remote").compile()
    yield parent.invoke(_TRAIL)
    yield list(parent.stream(_TRAIL, stream_mode=["updates", "custom"], subgraphs=True))


@contextlib.contextmanager
def _busy(client: SyncLangGraphClient) -> Iterator[tuple[str, str]]:
    """A thread and its run, which stays in its second node until the block ends."""
    thread = _thread(client)
    with tempfile.NamedTemporaryFile() as gate:
        run = client.runs.create(thread, "waits", input={"gate": gate.name})
        deadline = time.monotonic() + 60
        while client.threads.get_state(thread)["next"] != ["wait"]:
            if time.monotonic() > deadline:
                raise TimeoutError("The run never reached its second node.")
            time.sleep(0.05)
        yield thread, run["run_id"]


def _new_id() -> str:
    return str(uuid.uuid4())


def _thread(client: SyncLangGraphClient) -> str:
    return client.threads.create()["thread_id"]


def _stream(client: SyncLangGraphClient, thread: Any, graph_id: str, **options: Any) -> list[Any]:
    return [part[:2] for part in client.runs.stream(thread, graph_id, **options)]


def _status(call: Callable[..., Any], *arguments: Any, **options: Any) -> int:
    """Each server words its refusals in its own way, so only the status counts."""
    try:
        call(*arguments, **options)
    except httpx.HTTPStatusError as error:
        return error.response.status_code
    return 200
