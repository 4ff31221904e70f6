"""Watches what a handler's subgraphs read and save, so that a takeover leaves their state right."""

from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_RESUMING, NS_END
from langgraph.checkpoint.base import CheckpointTuple

from amaze.handlers.subgraphs import is_from_earlier_step, marked, steps_around


class Subgraphs:
    """The subgraphs of one attempt. `earlier` has those of the attempt that it takes over."""

    def __init__(self, config: RunnableConfig, earlier: Self | None) -> None:
        self._is_adopted = self._has_counted = self._has_read_memory = False
        self._saved: dict[str, str] = dict(earlier._saved) if earlier else {}
        """By namespace, the id of the latest checkpoint that the call has saved."""
        self._taken_over: set[str] = set(self._saved.values())
        """The checkpoints that are resumed only because an attempt was lost."""
        is_resumed = config.get("configurable", {}).get(CONFIG_KEY_RESUMING)
        if earlier and not is_resumed:
            self._taken_over.update(steps_around(config).values())
        self._knows_all: bool = earlier._knows_all if earlier else not is_resumed
        """Whether `_saved` has every subgraph to which this task has given an input."""

    @property
    def would_lose_memory(self) -> bool:
        """Whether a `checkpointer=True` subgraph has a history that a later number would miss."""
        return self._has_counted and self._has_read_memory

    def note_adoption(self) -> None:
        self._is_adopted, self._knows_all = True, False

    def count(self, scratchpad: Any) -> None:
        """A node's handler has begun a subgraph, whose number its next attempt will not use."""
        # An adopted call's count would lack the first ones. Its next attempt would then start
        # halfway, and take one subgraph's checkpoints for another's.
        if not self._is_adopted:
            self._has_counted = True
            scratchpad.subgraph_counter()

    def watch(self, method: str, args: Any, result: Any) -> Any:
        """Takes the result of a call of the checkpointer, and returns it for the worker."""
        match method, args:
            case "put", (config, checkpoint, *_):
                self._saved[config["configurable"].get("checkpoint_ns", "")] = checkpoint["id"]
            case "get_tuple", (config,) if result:
                return self._on_read(config, result)
        return result

    def _on_read(self, config: RunnableConfig, saved: CheckpointTuple) -> CheckpointTuple:
        namespace = config["configurable"].get("checkpoint_ns")
        # Only `checkpointer=True` makes a namespace without task ids.
        if namespace and NS_END not in namespace and namespace not in self._saved:
            self._has_read_memory = True
            if self._taken_over and self._knows_all:  # It may be from another task of this step.
                return marked(saved, has_begun=False)
        if is_from_earlier_step(saved, config, self._taken_over):
            return marked(saved, has_begun=False)
        if saved.checkpoint["id"] in self._taken_over:
            return marked(saved, has_begun=True)
        return saved
