"""The part of `write_goldens` that runs in the release, whose private names it may therefore use.

Importing it, in a driver or a worker, records the calls that the process makes.
"""

import asyncio
import contextlib
import inspect
import json
import os
import pickle
import traceback
import typing
import uuid
from pathlib import Path

import redis
from amaze.bridge.host import Host
from amaze.bridge.persistence import SAVER_METHODS
from amaze.graph.conversation import Conversation
from amaze.transport.calls import Call, Finished
from amaze.wire import codec, frames, outcome
from langchain_core.callbacks import CallbackManager
from langchain_core.tracers.langchain import LangChainTracer
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START
from langgraph.types import Send, TimeoutPolicy
from langsmith import tracing_context

from tests.compatibility import nodes, signals
from tests.compatibility.nodes import chain

ON = "on_released"
TAPE = Path(os.environ["GOLDEN_TAPE"])

JOB_KEYS = """
    state options configurable metadata context runtime callbacks hooks resume answer scratchpad
    sent versions cache stream_modes replay mode run unlogged_run langsmith upstream root fields
    timed idle
    options.tags options.recursion_limit options.max_concurrency options.run_name options.run_id
    runtime.execution_info runtime.previous runtime.server_info runtime.store runtime.drain_reason
    runtime.stream_writer runtime.heartbeat callbacks.parent_run_id callbacks.tags
    callbacks.inheritable_tags callbacks.metadata callbacks.streams callbacks.relays
    mode=invoke mode=ainvoke mode=astream cache=True langsmith=False
"""
OUTCOME_KEYS = "update error traceback worker dropped cache seconds writes seen"
OTHER_OPERATIONS = "started progress chunk token schedule task_ended abandon"
VARIANTS = ("method", "event", "mode", "name")
"""The arguments that choose what an operation does."""


@nodes.served
def use_every_method(state, config):
    """Calls the methods of the driver's checkpointer and cache that a subgraph does not."""
    saver = config["configurable"]["__pregel_checkpointer"]
    thread = {"configurable": {"thread_id": "1", "checkpoint_ns": ""}}
    for method, arguments, options in [
        (saver.get_delta_channel_history, [], {"config": thread, "channels": ["value"]}),
        (saver.get_transcript, [], {"config": thread, "ref": None}),
        (saver.copy_thread, ["1", "2"], {}),
        (saver.prune, [["2"]], {"strategy": "keep_latest"}),
        (saver.delete_for_runs, [["none"]], {}),
        (saver.delete_thread, ["2"], {}),
        (config["configurable"]["__pregel_cache"].clear, [], {}),
    ]:
        # InMemorySaver lacks some, and its refusals are replies too.
        with contextlib.suppress(Exception):
            method(*arguments, **options)


def rare_methods_are_called(on):
    config = {"configurable": {"thread_id": "1", "__pregel_cache": InMemoryCache()}}
    chain(on, use_every_method).compile(InMemorySaver()).invoke({"value": 1}, config)


def cached_node_is_called(on):
    chain(on, nodes.draw_cached).compile().invoke({"value": "new"})


def handler_calls_another_node(on):
    chain(on, nodes.delegate).compile().invoke({"value": on})


def state_holds_a_previous_value(on):
    schema = typing.TypedDict("Previous", {"value": int, "__previous__": int})
    graph = chain(on, nodes.double, schema=schema).compile(InMemorySaver())
    graph.invoke({"value": 1, "__previous__": 5}, {"configurable": {"thread_id": "1"}})


def proxy_is_invoked_outside_a_graph(on):
    callbacks = CallbackManager([], inheritable_metadata={"team": "search"})
    config = {"run_name": "alone", "run_id": uuid.uuid4(), "callbacks": callbacks}
    chain(on, nodes.double).compile().nodes["double"].bound.invoke({"value": 1}, config)


async def send_brings_its_own_timeout(on):
    send = Send("hang", {"value": "sent"}, timeout=TimeoutPolicy(idle_timeout=0.3))
    graph = chain(on).remote_node(nodes.hang).add_conditional_edges(START, lambda _: send)
    with contextlib.suppress(Exception):
        await graph.compile().ainvoke({"value": 1})


def langsmith_traces_or_is_forbidden(on):
    graph = chain(on, nodes.double).compile()
    graph.invoke({"value": 1}, {"callbacks": [LangChainTracer(project_name="golden")]})
    with tracing_context(enabled=False):
        graph.invoke({"value": 1})


def run_has_spans_but_no_log(on):
    """It changes the process for good, so it must come last."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())
    os.environ["AMAZE_RUN_LOG"] = "off"
    chain(on, nodes.double).compile().invoke({"value": 1})


# Workers import this module too, and must not import `scenarios`: they would then have `Order`.


def queues():
    return nodes.queues(ON)


def write_records():
    from tests.compatibility import scenarios

    scenarios.leave_records(ON, "golden")
    return scenarios.read_records(ON, "golden")


def record_calls():
    """Run every scenario, and keep each message that has something which no earlier one had."""
    from tests.compatibility import scenarios

    collection = Collection()
    for scenario in [
        *scenarios.AS_IN_LANGGRAPH,
        scenarios.bad_values,
        scenarios.call_info_in_state,
        rare_methods_are_called,
        cached_node_is_called,
        handler_calls_another_node,
        state_holds_a_previous_value,
        proxy_is_invoked_outside_a_graph,
        send_brings_its_own_timeout,
        langsmith_traces_or_is_forbidden,
        run_has_spans_but_no_log,
    ]:
        TAPE.write_bytes(b"")
        if inspect.iscoroutine(result := scenario(ON)):
            asyncio.run(result)
        with TAPE.open("rb") as tape:
            while tape.peek():
                method, *arguments = pickle.load(tape)
                getattr(collection, method)(scenario.__name__, *arguments)
    collection.check_complete()
    return collection.files


class Collection:
    """The entries of the golden files, and the features that they have between them."""

    def __init__(self):
        self.files = {"jobs": [], "operations": [], "outcomes": []}
        self._features = {file: set() for file in self.files}
        self._requests = {}

    def job(self, scenario, queue, head, blobs, features, keys):
        entry = {"queue": queue, "keys": keys, "head": head, "blobs": blobs}
        self._add("jobs", scenario, features, entry)

    def outcome(self, scenario, call_id, head, blobs, features, keys):
        with redis.Redis.from_url(os.environ["AMAZE_BROKER_URL"]) as client:
            stored = signals.until(lambda: client.get(f"celery-task-meta-{call_id}"))
        result = json.loads(stored)
        kind = {"FAILURE": "error", "REVOKED": "cancelled"}.get(result["status"], result["result"])
        error_type = next((f[6:] for f in features if f.startswith("error=")), "")
        entry = {"kind": kind, "error_type": error_type, "keys": keys, "head": head, "blobs": blobs}
        entry |= {"call_id": call_id, "celery_result": stored}
        self._add("outcomes", f"{kind}: {scenario}", {kind, " ".join(keys), *features}, entry)

    def frame(self, scenario, call_id, sender, frame):
        parcel = codec.Parcel(frame.body)
        values = codec.load(parcel, at="") if frame.body and frame.op != frames.TOKEN else None
        entry = {"sender": sender, **frame._asdict(), "batch": frames.pack([frame])}
        entry["arguments"] = values and list(values)
        if frame.op == frames.REPLY:
            if request := self._requests.get((call_id, frame.request)):
                entry["answers"] = request
                self._add("operations", f"reply to {request}", {request}, entry)
                self._features["operations"].update(f"driver {name}" for name in values)
            return
        values = values or {}
        what = " ".join([frame.op, *(values[key] for key in VARIANTS if key in values)])
        features = {f"{sender} {frame.op}", what, *_features_of(values, f"{frame.op}.")}
        features.add(f"{frame.op} {bool(frame.lane)} {bool(frame.request)} {frame.blocking}")
        if frame.op in ("task_ended", "null_resume"):  # Their replies differ with these.
            features.add(f"{what} {values.get('verdict')} {values.get('consume')}")
        if frame.op == "callback" and frame.request:
            features.add(f"{what} {scenario}")
        if frame.op == "store":
            features.add(type(values["store"][0]).__name__)
        name = self._add("operations", f"{what} from the {sender}: {scenario}", features, entry)
        if frame.request:
            self._requests[call_id, frame.request] = name

    def check_complete(self):
        served = [name.removeprefix("serve_") for name in vars(Host) if name.startswith("serve_")]
        wanted = {
            "jobs": JOB_KEYS.split(),
            "outcomes": [*OUTCOME_KEYS.split(), *typing.get_args(outcome.Kind)],
            "operations": [
                *(f"worker {op}" for op in served + OTHER_OPERATIONS.split()),
                *(f"driver {op}" for op in ("reply", "error", "drain", "stop-lane")),
                *(f"checkpointer {method}" for method in SAVER_METHODS),
                *(f"cache {method}" for method in ("get", "set", "clear")),
            ],
        }
        missing = {file: set(wanted[file]) - self._features[file] for file in wanted}
        assert not any(missing.values()), f"No scenario gives {missing}"

    def _add(self, file, name, features, entry):
        if features <= self._features[file]:
            return None
        self._features[file] |= features
        names = [each["name"].partition(" #")[0] for each in self.files[file]]
        name += f" #{names.count(name) + 1}" if name in names else ""
        self.files[file].append({"name": name, **entry})
        return name


def _features_of(values, prefix=""):
    """The keys of `values` and of a job's nested parts, each with its type and its emptiness."""
    for key, value in values.items():
        yield f"{prefix}{key}"
        if key in ("mode", "versions") or type(value) is bool:
            yield f"{prefix}{key}={value}"
        yield f"{prefix}{key}={type(value).__name__}"
        yield f"{prefix}{key} is {'set' if value else 'empty'}"
        if key in ("options", "runtime", "callbacks", "streams"):
            yield from _features_of(value, f"{prefix}{key}.")


def _describe(parcel):
    values = codec.load(codec.Parcel(parcel.head, parcel.shared), at="")
    features = {
        *_features_of(values),
        f"{len(parcel.shared)} blobs",
        f"{bool(parcel.dropped)} drops",
    }
    features |= {name for name in ("CallInfo", "User") if name.encode() in parcel.head}
    return parcel.head, {blob.digest: blob.data for blob in parcel.shared}, features, list(values)


def _record(*entry):
    with TAPE.open("ab") as tape:
        tape.write(pickle.dumps(entry))


def _before(cls, method):
    def patch(listener):
        original = getattr(cls, method)
        setattr(cls, method, lambda *args: (listener(*args), original(*args))[1])

    return patch


@_before(Call, "publish")
def _on_job(call, job):
    _record("job", call.terms.queue, *_describe(job))


@_before(Call, "tell")
def _on_frame_to_worker(call, frame, attempt):
    _record("frame", call.id, "driver", frame)


@_before(Conversation, "_deliver")
def _on_event(conversation, event):
    if isinstance(event, frames.Frame):
        _record("frame", conversation._call.id, "worker", event)
    elif isinstance(event, Finished):
        _record("outcome", conversation._call.id, *_describe(event.outcome))


@_before(traceback.StackSummary, "format_frame_summary")
def _leave_out_folders(stack, frame):
    frame.filename = Path(frame.filename).name
