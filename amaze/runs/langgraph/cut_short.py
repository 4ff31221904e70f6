"""Keeps out of the checkpointer whatever a task makes of a hand-over that stopped it.

A node that catches `GraphDrained`, as `except Exception` does, goes on with a wrong result.
"""

import threading
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import NS_END, NS_SEP
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphDrained

from amaze.handlers.subgraphs import steps_around
from amaze.runs.langgraph.saver import SaverListener, Writes, namespace_in

HAND_OVER = "hand-over"
"""The reason of the drain with which a worker leaves its runs."""


class CutShort(SaverListener):
    """The tasks of one attempt in which a hand-over has raised. Any thread may use it."""

    def __init__(self) -> None:
        self.tasks: set[str] = set()
        """The ids of the tasks that a hand-over stopped, and of the tasks around them."""
        self._lock = threading.Lock()
        self._last_sound: dict[str, str] = {}
        """By namespace, the checkpoint from which the step that was cut short began."""
        self._callers: dict[str, str] = {}
        """For each subgraph whose namespace has no task ids, the namespace of its calling task."""

    def note_call(self, config: RunnableConfig) -> None:
        """`GraphDrained` is raised in the task that waits for a call with this config."""
        with self._lock:
            self._note(config, steps_around(config))

    def note_subgraph(self, config: RunnableConfig, checkpoint_id: str) -> None:
        """A subgraph raises `GraphDrained` at that checkpoint, in the task that called it."""
        with self._lock:
            # A task that was cut short before may have given this subgraph a wrong input.
            own = {} if self._is_caller_cut_short(config) else {namespace_in(config): checkpoint_id}
            self._note(config, steps_around(config) | own)

    def on_read(
        self, config: RunnableConfig, saved: CheckpointTuple | None
    ) -> CheckpointTuple | None:
        self._remember_caller(config)
        return saved

    def before_writes(self, config: RunnableConfig, writes: Writes, task_id: str) -> bool:
        return task_id not in self.tasks

    def before_checkpoint(self, config: RunnableConfig, id: str, metadata: dict[str, Any]) -> None:
        """A wrong result is also in each later checkpoint, and in what a subgraph is given."""
        self._remember_caller(config)  # A subgraph that is replayed saves before it reads.
        with self._lock:
            last_sound = self._last_sound.get(namespace_in(config))
            if id > last_sound if last_sound else self._is_caller_cut_short(config):
                raise GraphDrained(HAND_OVER)

    def _note(self, config: RunnableConfig, sound: dict[str, str]) -> None:
        around = (self._callers.get(namespace, namespace) for namespace in steps_around(config))
        for namespace in (_task_of(config), *around):
            self.tasks.update(_task_ids(namespace))
        self._last_sound = sound | self._last_sound

    def _remember_caller(self, config: RunnableConfig) -> None:
        """`checkpointer=True` takes the task ids out of a subgraph's namespace."""
        if (namespace := namespace_in(config)) and NS_END not in namespace:
            with self._lock:
                self._callers[namespace] = _task_of(config)

    def _is_caller_cut_short(self, config: RunnableConfig) -> bool:
        return any(id in self.tasks for id in _task_ids(_task_of(config))[-1:])


def _task_of(config: RunnableConfig) -> str:
    """The namespace of the task that makes this call, or that calls this subgraph."""
    if not (namespace := namespace_in(config)):
        return ""
    return str((config.get("metadata") or {}).get("langgraph_checkpoint_ns") or namespace)


def _task_ids(namespace: str) -> list[str]:
    return [part.partition(NS_END)[2] for part in namespace.split(NS_SEP) if NS_END in part]
