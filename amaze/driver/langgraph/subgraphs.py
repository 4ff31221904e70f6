"""Watches what a handler's subgraphs read and save, so that a takeover leaves their state right."""

from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_RESUMING, NS_END
from langgraph.checkpoint.base import CheckpointTuple

from amaze.handlers.subgraphs import is_from_earlier_step, marked, steps_around


class Subgraphs:
    """The subgraphs of one attempt. `earlier` has those of the attempt that it takes over."""

    def __init__(self, config: RunnableConfig, earlier: Self | None) -> None:
        self.have_read_memory = False
        """Whether one with `checkpointer=True` has found a checkpoint from before this call."""
        self._saved: dict[str, str] = dict(earlier._saved) if earlier else {}
        """By namespace, the id of the latest checkpoint that the call has saved."""
        self._taken_over: set[str] = set(self._saved.values())
        """The checkpoints that are resumed only because an attempt was lost."""
        if earlier and not config.get("configurable", {}).get(CONFIG_KEY_RESUMING):
            self._taken_over.update(steps_around(config).values())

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
            self.have_read_memory = True
        if is_from_earlier_step(saved, config, self._taken_over):
            return marked(saved, has_begun=False)
        if saved.checkpoint["id"] in self._taken_over:
            return marked(saved, has_begun=True)
        return saved
