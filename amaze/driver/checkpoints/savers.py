"""Where a compiled graph finds its checkpointer, so that a subclass can put a guard around it."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph


class GuardsSaver(CompiledStateGraph[Any, Any, Any, Any]):
    """LangGraph gets the saver of a run from `_defaults`, and that of a state method otherwise."""

    def _guarded(
        self, saver: BaseCheckpointSaver[Any], *, allow_reading: bool
    ) -> BaseCheckpointSaver[Any]:
        raise NotImplementedError

    def _defaults(self, config: RunnableConfig, **options: Any) -> Any:
        return tuple(
            self._guarded(part, allow_reading=False)
            if isinstance(part, BaseCheckpointSaver)
            else part
            for part in super()._defaults(config, **options)
        )

    def _state_checkpointer(self, config: RunnableConfig) -> BaseCheckpointSaver[Any]:
        saver = super()._state_checkpointer(config)
        if self._subgraph_for_namespace(config, saver):
            return saver
        return self._guarded(saver, allow_reading=True)
