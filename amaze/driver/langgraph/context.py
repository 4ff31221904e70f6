"""The driver's side of one execution: what it sends of a node's config, and serves from it."""

import dataclasses
import itertools
import operator
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as keys
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import DEFAULT_RUNTIME, ExecutionInfo, Runtime

from amaze.worker.langgraph import relays as callbacks
from amaze.worker.langgraph import proxies as persistence
from amaze.worker.langgraph import streams
from amaze.driver.langgraph import user
from amaze.worker.langgraph.cache import CACHE_METHODS
from amaze.worker.langgraph.relays import EVENTS, ChunkForwarder, CallbackKind
from amaze.protocol.codec.tree import DropUnsendable

HOOKS = (keys.CONFIG_KEY_NODE_FINISHED, keys.CONFIG_KEY_TIMED_ATTEMPT_OBSERVER)
"""Functions that the worker calls without waiting for them."""

LIVE_KEYS = frozenset(
    (
        *HOOKS,
        keys.CONFIG_KEY_SEND,
        keys.CONFIG_KEY_READ,
        keys.CONFIG_KEY_READ_STATE,
        keys.CONFIG_KEY_CALL,
        keys.CONFIG_KEY_CHECKPOINTER,
        keys.CONFIG_KEY_CACHE,
        keys.CONFIG_KEY_STREAM,
        keys.CONFIG_KEY_REPLAY_STATE,
        keys.CONFIG_KEY_SCRATCHPAD,
        keys.CONFIG_KEY_RUNTIME,
        keys.CONFIG_KEY_RUNNER_SUBMIT,
    )
)
"""The entries of `configurable` that are not copied. The worker rebuilds all but the last."""

_OPTIONS = ("tags", "recursion_limit", "max_concurrency", "run_name", "run_id")
_fields_of = operator.attrgetter(*(field.name for field in dataclasses.fields(ExecutionInfo)))


class DriverContext:
    """Its `serve_` methods, and their `aserve_` twins, are the operations that a worker can use."""

    def __init__(self, config: RunnableConfig) -> None:
        self.config = config
        self.configurable = configurable = config.get("configurable", {})
        self.runtime: Runtime[Any] = configurable.get(keys.CONFIG_KEY_RUNTIME, DEFAULT_RUNTIME)
        self._scratchpad: Any = configurable.get(keys.CONFIG_KEY_SCRATCHPAD)
        self._saver: Any = configurable.get(keys.CONFIG_KEY_CHECKPOINTER)
        given = config.get("callbacks")
        if not isinstance(given, BaseCallbackManager):
            given = BaseCallbackManager(list(given or ()), list(given or ()))
        self.callbacks = given
        self._streams = streams.by_name(given.handlers)
        self._groups = callbacks.grouped(
            itertools.filterfalse(streams.is_stream_handler, given.handlers)
        )
        self._sources: dict[str, tuple[str, Any, Any]] = {}
        self._taps: dict[tuple[CallbackKind, int], ChunkForwarder] = {}

    @property
    def has_checkpointer(self) -> bool:
        return isinstance(self._saver, BaseCheckpointSaver)

    @property
    def task_id(self) -> str:
        return str(self.configurable.get(keys.CONFIG_KEY_TASK_ID, ""))

    @property
    def is_resumed(self) -> bool:
        """Whether the node goes on from an earlier try, or has an answer to an interrupt."""
        if self.configurable.get(keys.CONFIG_KEY_RESUMING):
            return True
        pad = self._scratchpad
        return bool(pad and (pad.resume or pad.get_null_resume(False) is not None))

    def capture(self, *, resuming: bool = False) -> dict[str, Any]:
        """The part of a job that `WorkerContext` turns back into a config."""
        config: Any = self.config
        configurable, runtime = self.configurable, self.runtime
        copied = {key: value for key, value in configurable.items() if key not in LIVE_KEYS}
        if resuming:
            copied[keys.CONFIG_KEY_RESUMING] = True
        if runtime.server_info and runtime.server_info.user is not None:
            # A subgraph finds its user here.
            copied[user.CONFIG_KEY] = user.portable(runtime.server_info.user)
        metadata = config.get("metadata") or {}
        job = {
            "options": {name: config[name] for name in _OPTIONS if name in config},
            "configurable": DropUnsendable('config["configurable"]', copied),
            "metadata": DropUnsendable('config["metadata"]', metadata),
            "context": runtime.context,
            "runtime": self._capture_runtime(),
            "callbacks": self._capture_callbacks(metadata),
        }
        if hooks := [key for key in HOOKS if configurable.get(key)]:
            job["hooks"] = hooks
        if self._scratchpad:
            job["resume"] = self._scratchpad.resume
            job["answer"] = self._scratchpad.get_null_resume(False)
            job["scratchpad"] = _capture_scratchpad(self._scratchpad)
        if configurable.get(keys.CONFIG_KEY_READ_STATE):
            job["sent"] = True
        if self.has_checkpointer:
            job["versions"] = persistence.version_style(self._saver)
        if keys.CONFIG_KEY_CACHE in configurable:
            job["cache"] = configurable[keys.CONFIG_KEY_CACHE] is not None
        if stream := configurable.get(keys.CONFIG_KEY_STREAM):
            job["stream_modes"] = stream.modes
        if replay := configurable.get(keys.CONFIG_KEY_REPLAY_STATE):
            job["replay"] = replay.checkpoint_id
        return job

    def settle(self, ending: dict[str, Any]) -> Any:
        """Apply what the execution left behind, and return or raise as it did."""
        for name, seen in ending.get("seen", {}).items():
            if handler := self._streams.get(name):
                handler.seen.update(seen)
        self._write(ending.get("writes", ()))
        if "error" not in ending:
            return ending["update"]
        if ending["traceback"]:
            # add_note() would fail on a frozen dataclass.
            vars(ending["error"]).setdefault("__notes__", []).append(ending["traceback"])
        raise ending.pop("error")

    def _capture_runtime(self) -> dict[str, Any]:
        runtime = self.runtime
        captured: dict[str, Any] = {}
        if runtime.execution_info:
            captured["execution_info"] = _fields_of(runtime.execution_info)
        if runtime.previous is not None:
            captured["previous"] = runtime.previous
        if server := runtime.server_info:
            captured["server_info"] = server.assistant_id, server.graph_id, server.user is not None
        if runtime.store is not None:
            captured["store"] = runtime.store.supports_ttl, runtime.store.ttl_config
        if runtime.control:
            captured["drain_reason"] = runtime.drain_reason
        if not _does_nothing(runtime.stream_writer):
            captured["stream_writer"] = True
        if runtime.heartbeat is not DEFAULT_RUNTIME.heartbeat:
            captured["heartbeat"] = True
        return captured

    def _capture_callbacks(self, metadata: dict[str, Any]) -> dict[str, Any]:
        manager = self.callbacks
        captured: dict[str, Any] = {
            "parent_run_id": manager.parent_run_id and manager.parent_run_id.bytes,
            "tags": manager.tags,
            "inheritable_tags": manager.inheritable_tags,
        }
        inherited = manager.inheritable_metadata.items()
        if more := {k: v for k, v in inherited if k not in metadata or metadata[k] is not v}:
            captured["metadata"] = DropUnsendable('config["metadata"]', more)
        if self._streams:
            captured["streams"] = {name: streams.describe(h) for name, h in self._streams.items()}
        if self._groups:
            captured["relays"] = [
                (tuple(traits), callbacks.heard_by(group)) for traits, group in self._groups.items()
            ]
        return captured

    def _write(self, writes: list[tuple[str, Any]]) -> None:
        for channel, value in writes:
            if channel == keys.RESUME:
                self.serve_resumed(value)
        if writes:
            self.configurable[keys.CONFIG_KEY_SEND](writes)

    def serve_resumed(self, resume: list[Any]) -> None:
        """Keep the answers that the handler took, or its next attempt would ask again."""
        if len(resume) > len(self._scratchpad.resume):
            self._scratchpad.resume[:] = resume

    def serve_null_resume(self, consume: bool) -> Any:
        return self._scratchpad.get_null_resume(consume)

    def serve_subgraph(self) -> None:
        self._scratchpad.subgraph_counter()

    def serve_first_visit(self, namespace: str) -> Any:
        return self.configurable[keys.CONFIG_KEY_REPLAY_STATE]._is_first_visit(namespace)

    def serve_channels(self) -> list[str]:
        return list(self.configurable[keys.CONFIG_KEY_READ].args[1])

    def serve_read(self, writes: list[tuple[str, Any]], select: Any, fresh: bool) -> Any:
        self._write(writes)
        return self.configurable[keys.CONFIG_KEY_READ](select, fresh)

    def serve_read_state(self) -> Any:
        return self.configurable[keys.CONFIG_KEY_READ_STATE]()

    def serve_hook(self, key: str, argument: Any) -> None:
        if key in HOOKS and (hook := self.configurable.get(key)):
            hook(argument)

    def serve_heartbeat(self) -> None:
        self.runtime.heartbeat()

    def serve_drain(self, reason: str) -> None:
        if self.runtime.control:
            self.runtime.control.request_drain(reason)

    def serve_stream(self, namespace: tuple[str, ...], mode: Any, chunk: Any) -> None:
        if (stream := self.configurable.get(keys.CONFIG_KEY_STREAM)) and mode in stream.modes:
            stream((namespace, mode, chunk))

    def serve_custom(self, namespace: str, chunk: Any) -> None:
        # LangGraph's writer reads the namespace from the current config.
        configurable = {**self.configurable, keys.CONFIG_KEY_CHECKPOINT_NS: namespace}
        token = var_child_runnable_config.set({**self.config, "configurable": configurable})
        try:
            self.runtime.stream_writer(chunk)
        finally:
            var_child_runnable_config.reset(token)

    def serve_stream_chunk(self, name: str, chunk: Any) -> None:
        if handler := self._streams.get(name):
            handler.stream(chunk)

    def serve_message_source(self, source: str, about: tuple[str, Any, Any]) -> None:
        self._sources[source] = about

    def serve_message(self, source: str, message: Any) -> None:
        if source in self._sources:
            name, namespace, metadata = self._sources[source]
            self.serve_stream_chunk(name, (namespace, "messages", (message, metadata)))

    def serve_tap(self, group: CallbackKind, number: int, run_id: UUID, chunk: Any) -> None:
        if (group, number) not in self._taps:
            self._taps[group, number] = ChunkForwarder(self._handlers(group), run_id)
        self._taps[group, number].show(chunk)

    def serve_callback(self, group: CallbackKind, event: str, call: Any) -> None:
        handle_event(self._handlers(group), event, EVENTS[event], *call[0], **call[1])

    async def aserve_callback(self, group: CallbackKind, event: str, call: Any) -> None:
        await ahandle_event(self._handlers(group), event, EVENTS[event], *call[0], **call[1])

    def serve_store(self, store: Any) -> Any:
        return self.runtime.store.batch(store)  # type: ignore[union-attr]

    async def aserve_store(self, store: Any) -> Any:
        return await self.runtime.store.abatch(store)  # type: ignore[union-attr]

    def serve_cache(self, method: str, entries: Any) -> Any:
        return self._cache_method(method)(entries)

    async def aserve_cache(self, method: str, entries: Any) -> Any:
        return await self._cache_method(method, "a")(entries)

    def _cache_method(self, method: str, prefix: str = "") -> Any:
        if method not in CACHE_METHODS:
            raise NotImplementedError(f"A worker cannot use the cache's {method}().")
        return getattr(self.configurable[keys.CONFIG_KEY_CACHE], prefix + method)

    def serve_next_version(self, current: Any) -> Any:
        return self._saver.get_next_version(current, None)

    def serve_checkpointer(self, method: str, checkpoint: Any, options: Any) -> Any:
        result = self._saver_method(method)(*checkpoint, **options)
        return list(result) if method == "list" else result

    async def aserve_checkpointer(self, method: str, checkpoint: Any, options: Any) -> Any:
        result = self._saver_method(method, "a")(*checkpoint, **options)
        return [saved async for saved in result] if method == "list" else await result

    def _saver_method(self, method: str, prefix: str = "") -> Any:
        if method not in persistence.SAVER_METHODS:
            raise NotImplementedError(f"A worker cannot use the checkpointer's {method}().")
        return getattr(self._saver, prefix + method)

    def _handlers(self, group: CallbackKind) -> list[BaseCallbackHandler]:
        return self._groups.get(group, [])


def _capture_scratchpad(scratchpad: PregelScratchpad) -> tuple[int, int, int]:
    counter: Any = scratchpad.subgraph_counter
    subgraphs = 0
    if counter._counter:
        subgraphs = counter()
        counter._counter = itertools.count(subgraphs).__next__
    return scratchpad.step, scratchpad.stop, subgraphs


def _does_nothing(writer: Callable[[Any], None]) -> bool:
    """Without the `custom` mode, LangGraph makes a new empty function for each run."""
    code = getattr(writer, "__code__", None)
    return code is not None and not code.co_names and not code.co_freevars
