"""Turns a run's chunks into events, each once over all attempts, or again after a `retry` event.

LangGraph hands chunks to its caller only after it has saved their step. So the run takes them
where they are made, as a parent graph takes a subgraph's. With each event goes a note of how many
its source has had, from which a later attempt knows what the readers have seen.
"""

import hashlib
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINT_NS,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_STREAM,
    INTERRUPT,
    NS_END,
    NS_SEP,
)
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime

from amaze.errors import AmazeGraphError
from amaze.handlers.nodes import STREAM_HANDLERS, RootStream
from amaze.protocol.run import CALLBACKS, RETRY, RunOptions, pack_event
from amaze.runs.events import EventWriter
from amaze.runs.graphs import Graph
from amaze.runs.langgraph.callbacks import CallbackEvents
from amaze.runs.langgraph.saver import SaverListener, namespace_in

_NOTE = "streamed "
_BREAKPOINT = "breakpoint "
_FROM_NODES = ("custom", "messages", "tools", CALLBACKS)
"""The other modes come from the graph's loop, between its nodes."""


@dataclass(slots=True)
class Source:
    """A task or a call that streams. `key` is the same in each attempt at the run."""

    key: str
    node: str | None
    execution: str
    """Differs whenever the source starts again from its beginning."""
    id: str
    """What readers know it by. See `source_id`."""
    replays: bool = True
    """Whether an adopted execution's chunks all come again."""
    counts: dict[str, int] = field(default_factory=dict)
    seen: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each mode, the execution whose events the readers have, and how many."""
    aliases: list[str] = field(default_factory=list)
    """What `key` was in an attempt that had another first encryption key."""
    withheld: list[bytes] = field(default_factory=list)
    """The updates of saved tasks, which readers have unless a `retry` event makes them void."""


serving: ContextVar[Source | None] = ContextVar("amaze_source", default=None)
"""The call whose frame is being turned into chunks."""


class RunStream(SaverListener):
    def __init__(
        self,
        graph: Graph,
        options: RunOptions,
        events: EventWriter,
        notes: dict[str, str],
        is_own: Callable[[Any], bool],
        fail: Callable[[Exception], None],
    ) -> None:
        """`is_own` knows the metadata of the run's checkpoints."""
        given = graph.stream_mode if options.stream_mode is None else options.stream_mode
        self.modes: set[Any] = {given} if isinstance(given, str) else set(given)
        self._store = graph.store
        self._subgraphs = options.subgraphs
        # With another durability, a lost attempt may have streamed any number of unsaved steps.
        self._takes_notes = options.durability == "sync"
        self._events = events
        self._is_own = is_own
        self._fail = fail
        self._lock = threading.RLock()
        self._earlier = {name: note for name, note in notes.items() if name.startswith(_NOTE)}
        self._noted = set(self._earlier)
        self._breakpoints = {name for name in notes if name.startswith(_BREAKPOINT)}
        self._sources: dict[str, Source] = {}
        self._checkpoints: dict[str, str | None] = {}
        """For each namespace, the checkpoint from which its step started. An input's or a fork's
        own does not count, as LangGraph streams on before it has begun to save that."""
        self._resuming: dict[str, bool] = {}
        """The namespaces that may yet stream opening values, and if only a takeover has those."""
        # LangGraph takes handlers without `subgraphs` away from a root graph. See `on_read`.
        wanted = self.modes & STREAM_HANDLERS.keys()
        self.handlers = [STREAM_HANDLERS[mode](self._take, True, parent_ns=()) for mode in wanted]
        if CALLBACKS in self.modes:
            self.handlers.append(CallbackEvents(self._take))

    def entries(self) -> dict[str, Any]:
        """What the run's `configurable` needs, beside `handlers` among its callbacks."""
        cls = StreamProtocol if self._subgraphs else RootStream
        writer: Any = self._write_custom if "custom" in self.modes else lambda chunk: None
        runtime: Runtime[Any] = Runtime(store=self._store, stream_writer=writer)
        return {
            CONFIG_KEY_STREAM: cls(self._take_from_graph, self.modes),
            CONFIG_KEY_RUNTIME: runtime,
        }

    def announce_restart(self, *, starts_over: bool) -> None:
        """Tell readers of an earlier attempt if the notes cannot say what comes again."""
        if starts_over or not self._takes_notes:
            self._earlier, self._breakpoints = {}, set()
            self._events.add(pack_event(RETRY, (), {"node": None, "mode": None}))

    def announce_breakpoint(self) -> None:
        """Stream what LangGraph does at a static breakpoint, unless an earlier attempt has."""
        self._take_from_graph(((), "updates", {INTERRUPT: ()}))

    def _write_custom(self, chunk: Any) -> None:
        self._take_from_graph((tuple(_current_task().split(NS_SEP)[:-1]), "custom", chunk))

    def _take_from_graph(self, part: Any) -> None:
        if part[1] in self.modes and (self._subgraphs or not part[0]):
            self._take(part)

    def _take(self, part: Any) -> None:
        namespace, mode, chunk = part
        with self._lock:
            source = serving.get() or self._source_of(namespace, mode, chunk)
        try:
            self._events.wait_for_room()
            event = pack_event(mode, namespace, chunk, source.id)
        except AmazeGraphError as error:
            # LangGraph would swallow the error in a callback, and leave a gap in the stream.
            self._fail(error)
            return
        with self._lock:
            if serving.get() or mode in _FROM_NODES:
                self._add_from_node(source, namespace, mode, event)
            else:
                self._add_from_loop(source, namespace, mode, chunk, event)

    def _source_of(self, namespace: Any, mode: str, chunk: Any) -> Source:
        if mode in _FROM_NODES:
            task = chunk[1].get("langgraph_checkpoint_ns") if mode == "messages" else None
            task = task or _current_task()
            return self._source(task, node_of(task))
        name = NS_SEP.join(namespace)
        node = next(iter(chunk), None) if mode == "updates" and isinstance(chunk, dict) else None
        start = self._checkpoints.get(name) or name
        # A resumed step's opening values have a source of their own, which a retry of the step
        # leaves standing. Nothing tells them from a step's own values but that they come first.
        if mode == "values" and not (first := self._source(f"{start} ", None)).counts:
            return first
        return self._source(f"{start} {node}", node)

    def _add_from_node(self, source: Source, namespace: Any, mode: str, event: bytes) -> None:
        count, (execution, seen) = self._count(source, mode)
        if execution == source.execution and count <= seen and source.replays:
            return
        if execution != source.execution and seen:
            self._add_retry(source, namespace, mode)
        source.seen[mode] = source.execution, count
        self._add(source, mode, event, count)

    def _add_from_loop(
        self, source: Source, namespace: Any, mode: str, chunk: Any, event: bytes
    ) -> None:
        name, node = NS_SEP.join(namespace), source.node
        if node == INTERRUPT and not chunk[node]:
            # A run meets one static breakpoint, whose checkpoint may be saved before or after this.
            if (note := f"{_BREAKPOINT}{name}") not in self._breakpoints:
                self._events.add(event, {note: ""})
            return
        # A loop that resumes streams its values, its checkpoint and its saved tasks' updates again.
        is_repeat = mode == "checkpoints" or (node is not None and "__metadata__" in chunk)
        if mode == "values" and name in self._resuming:
            if self._resuming.pop(name):
                return
            is_repeat = True
        count, (execution, seen) = self._count(source, mode)
        if count <= seen and is_repeat and not node:
            return
        if count <= seen and is_repeat and execution != source.execution:
            source.withheld.append(event)
            return
        if count <= seen and execution != source.execution:
            self._add_retry(source, namespace, mode)
        source.seen[mode] = source.execution, max(count, seen)
        self._add(source, mode, event, max(count, seen))

    def _source(self, key: str, node: str | None) -> Source:
        if key not in self._sources:
            self._sources[key] = Source(key, node, self._events.attempt, source_id(key))
        return self._sources[key]

    def _count(self, source: Source, mode: str) -> tuple[int, tuple[str, int]]:
        """The number of the source's next event, and what the readers have seen of that source."""
        while source.aliases:
            alias = source.aliases.pop()
            if any(f"{_NOTE}{each} {alias}" in self._earlier for each in self.modes):
                source.key = alias
        count = source.counts[mode] = source.counts.get(mode, 0) + 1
        if mode not in source.seen:
            note = self._earlier.pop(f"{_NOTE}{mode} {source.key}", "- 0")
            source.seen[mode] = note.split()[0], int(note.split()[1])
        return count, source.seen[mode]

    def _add(self, source: Source, mode: str, event: bytes, count: int) -> None:
        notes = {}
        if self._takes_notes:
            self._noted.add(name := f"{_NOTE}{mode} {source.key}")
            notes[name] = f"{source.execution} {count}"
        self._events.add(event, notes)

    def _add_retry(self, source: Source, namespace: Any, mode: str) -> None:
        about = {"node": source.node, "mode": mode}
        self._events.add(pack_event(RETRY, namespace, about, source.id))
        # The tasks of one node share a source for their updates, which do not name the task.
        while source.withheld:
            self._events.add(source.withheld.pop(0))

    def on_read(
        self, config: RunnableConfig, saved: CheckpointTuple | None
    ) -> CheckpointTuple | None:
        namespace = namespace_in(config)
        for handler in self.handlers:
            handler.subgraphs = self._subgraphs
        with self._lock:
            if saved and namespace not in self._checkpoints:
                is_own, start = self._is_own(saved.metadata), saved.config
                if is_own and saved.metadata.get("source") != "loop":
                    start = saved.parent_config or {}
                self._checkpoints[namespace] = start.get("configurable", {}).get("checkpoint_id")
                # A run that forks has opening values even in its first attempt.
                is_fork = saved.metadata.get("source") == "fork"
                self._resuming[namespace] = self._takes_notes and is_own and not is_fork
        return saved

    def before_checkpoint(self, config: RunnableConfig, id: str, metadata: dict[str, Any]) -> None:
        namespace = namespace_in(config)
        with self._lock:
            if metadata.get("source") == "loop":
                self._checkpoints[namespace] = id
            self._resuming.pop(namespace, None)

    def after_checkpoint(self, namespace: str, metadata: dict[str, Any]) -> None:
        """The root graph waits for the checkpoint after a step, so no source is under way."""
        if not namespace and metadata.get("source") == "loop":
            with self._lock:
                self._events.note(dict.fromkeys(self._noted), urgently=False)
                self._noted, self._sources, self._earlier = set(), {}, {}
                self._checkpoints = {"": self._checkpoints[""]}
                self._is_own = lambda metadata: False


def source_id(key: str) -> str:
    """Short, as each event carries it."""
    return hashlib.blake2b(ascii(key).encode(), digest_size=6).hexdigest()


def node_of(task_namespace: str) -> str | None:
    return task_namespace.rpartition(NS_SEP)[2].partition(NS_END)[0] or None


def _current_task() -> str:
    """The namespace of the task that runs in this context, which ends in its node and its id."""
    config = var_child_runnable_config.get() or {}
    return str(config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINT_NS, ""))
