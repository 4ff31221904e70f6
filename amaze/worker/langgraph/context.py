"""The worker's side of one execution: a config that works as the node's own on the driver does."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as keys
from langgraph._internal._replay import ReplayState
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import ExecutionInfo, RunControl, Runtime, ServerInfo

from amaze.worker.langgraph import relays as callbacks
from amaze.worker.langgraph import streams
from amaze.driver.langgraph import user
from amaze.worker.langgraph.cache import DriverCache
from amaze.worker.rpc import Channel
from amaze.worker.langgraph.proxies import DriverSaver, DriverStore
from amaze.protocol import frames
from amaze.protocol.codec.tree import BestEffort

_CONTEXT_KEY = "__amaze_runtime_context__"
_MODES_WITH_CONFIGS = ("checkpoints", "debug", "tasks")


class WorkerContext:
    def __init__(self, job: dict[str, Any], line: Channel) -> None:
        self._job = job
        self._line = line
        self._writes: list[tuple[str, Any]] = []
        self._streams: dict[str, Any] = {}
        self._answers_told = len(job.get("resume", ()))
        self._answer = job.get("answer")
        self._manager = self._callbacks(**job["callbacks"])
        self.drivers_callbacks = list(self._manager.handlers)
        """The callback handlers that stand for the driver's."""

    def config(self, call_task: Callable[..., Any]) -> RunnableConfig:
        """It refers to us, so keeping it would leave each call's objects to the collector."""
        job = self._job
        config: RunnableConfig = job["options"] | {
            "metadata": job["metadata"],
            "callbacks": self._manager,
            "configurable": job["configurable"] | self._live_entries(call_task),
        }
        return config

    def leavings(self) -> dict[str, Any]:
        """What `DriverContext.settle` applies before the node ends."""
        left: dict[str, Any] = {"writes": self._writes} if self._writes else {}
        for name, handler in self._streams.items():
            if seen := handler.seen - self._job["callbacks"]["streams"][name][2]:
                left.setdefault("seen", {})[name] = seen
        return left

    def _live_entries(self, call_task: Callable[..., Any]) -> dict[str, Any]:
        job, line = self._job, self._line
        live: dict[str, Any] = {keys.CONFIG_KEY_RUNTIME: self._runtime(**job["runtime"])}
        if "scratchpad" in job:
            live |= {
                keys.CONFIG_KEY_SCRATCHPAD: self._scratchpad(*job["scratchpad"]),
                keys.CONFIG_KEY_SEND: self._send,
                # ToolNode looks for the graph's channels in the partial's second argument.
                keys.CONFIG_KEY_READ: functools.partial(self._read, None, _Channels(line)),
                keys.CONFIG_KEY_READ_STATE: self._read_state if "sent" in job else None,
                keys.CONFIG_KEY_CALL: call_task,
                keys.CONFIG_KEY_CHECKPOINTER: None,
            }
        if "versions" in job:
            live[keys.CONFIG_KEY_CHECKPOINTER] = DriverSaver(line, job["versions"])
        if "cache" in job:
            live[keys.CONFIG_KEY_CACHE] = DriverCache(line) if job["cache"] else None
        if "stream_modes" in job:
            live[keys.CONFIG_KEY_STREAM] = StreamProtocol(self._stream, job["stream_modes"])
        if "replay" in job:
            live[keys.CONFIG_KEY_REPLAY_STATE] = _DriverReplay(job["replay"], line)
        for key in job.get("hooks", ()):
            live[key] = functools.partial(self._hook, key)
        return live

    def _callbacks(
        self,
        parent_run_id: bytes | None,
        metadata: dict[str, Any] | None = None,
        relays: Sequence[tuple[Any, list[str]]] = (),
        **manager: Any,
    ) -> CallbackManager:
        for name, description in manager.pop("streams", {}).items():
            self._streams[name] = streams.rebuild(name, description, self._line)
        handlers = list(self._streams.values())
        for traits, events in relays:
            handlers.append(callbacks.relay(self._line, callbacks.CallbackKind(*traits), events))
        metadata = self._job["metadata"] | (metadata or {})
        return CallbackManager(
            list(handlers),
            list(handlers),
            UUID(bytes=parent_run_id) if parent_run_id else None,
            metadata=metadata,
            inheritable_metadata={**metadata},
            **manager,
        )

    def _runtime(self, **runtime: Any) -> Runtime[Any]:
        line, context = self._line, self._job["context"]
        if context is None and isinstance(
            given := self._job["configurable"].get(_CONTEXT_KEY), dict
        ):
            context = SimpleNamespace(**given)
        if "execution_info" in runtime:
            runtime["execution_info"] = ExecutionInfo(*runtime["execution_info"])
        if "server_info" in runtime:
            assistant_id, graph_id, has_user = runtime["server_info"]
            person = self._job["configurable"].get(user.CONFIG_KEY) if has_user else None
            runtime["server_info"] = ServerInfo(assistant_id, graph_id, person)
        if "store" in runtime:
            runtime["store"] = DriverStore(line, *runtime["store"])
        if "drain_reason" in runtime:
            runtime["control"] = _DriverControl(line, runtime.pop("drain_reason"))
        if "stream_writer" in runtime:
            runtime["stream_writer"] = self._write_custom
        if "heartbeat" in runtime:
            runtime["heartbeat"] = functools.partial(line.signal, "heartbeat")
        return Runtime(context=context, **runtime)

    def _scratchpad(self, step: int, stop: int, subgraphs: int) -> PregelScratchpad:
        numbers = itertools.count(subgraphs)

        def count_subgraph() -> int:
            self._line.signal("subgraph")
            return next(numbers)

        return PregelScratchpad(
            step=step,
            stop=stop,
            resume=self._job["resume"],
            call_counter=itertools.count().__next__,
            interrupt_counter=itertools.count().__next__,
            subgraph_counter=count_subgraph,
            get_null_resume=self._null_resume,
        )

    def _null_resume(self, consume: bool = False) -> Any:
        # The driver hands out the one answer, or two parallel nodes would both take it.
        if self._answer is None:
            return None
        answer = self._line.ask("null_resume", consume=consume)
        if answer is None:
            self._answer = None
        return answer

    def _send(self, writes: Sequence[tuple[str, Any]]) -> None:
        """Keep writes for the outcome, where a driver that adopts the call finds them too."""
        for channel, value in writes:
            self._writes.append((channel, value))
            if channel == keys.RESUME and len(value) > self._answers_told:
                self._answers_told = len(value)
                self._line.tell("resumed", resume=value)

    def _read(self, _: None, channels: "_Channels", select: Any, fresh: bool = False) -> Any:
        writes: list[tuple[str, Any]] = []
        if fresh:
            writes, self._writes = self._writes, writes
        return self._line.ask("read", pin=bool(writes), writes=writes, select=select, fresh=fresh)

    def _read_state(self) -> Any:
        return self._line.ask("read_state")

    def _hook(self, key: str, argument: Any) -> None:
        self._line.tell("hook", key=key, argument=argument)

    def _stream(self, part: tuple[tuple[str, ...], str, Any]) -> None:
        namespace, mode, chunk = part
        chunk = BestEffort(chunk) if mode in _MODES_WITH_CONFIGS else chunk
        self._line.tell("stream", namespace=namespace, mode=mode, chunk=chunk)

    def _write_custom(self, chunk: Any) -> None:
        config = var_child_runnable_config.get() or self._job
        namespace = config["configurable"][keys.CONFIG_KEY_CHECKPOINT_NS]
        self._line.tell("custom", namespace=namespace, chunk=chunk)


class _Channels:
    def __init__(self, line: Channel) -> None:
        self._line = line

    def __iter__(self) -> Iterator[str]:
        yield from self._line.ask("channels")


class _DriverReplay(ReplayState):
    def __init__(self, checkpoint_id: str, line: Channel) -> None:
        super().__init__(checkpoint_id)
        self._line = line

    def _is_first_visit(self, checkpoint_ns: str) -> bool:
        return bool(self._line.ask("first_visit", namespace=checkpoint_ns))


class _DriverControl(RunControl):
    """LangGraph reads it at every step of a subgraph, so the driver pushes and we never ask."""

    def __init__(self, line: Channel, reason: str | None) -> None:
        self._drain_reason = reason
        self._line = line
        line.listeners[frames.DRAIN] = super().request_drain

    def request_drain(self, reason: str = "shutdown") -> None:
        super().request_drain(reason)
        self._line.tell(frames.DRAIN, reason=reason)
