"""A compiled `AmazeGraph`: LangGraph's own, with a recorder and spans for each run."""

from typing import TYPE_CHECKING, Any, Self

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph.state import CompiledStateGraph

from amaze import settings, tracing
from amaze.runlog import recorder
from amaze.runlog.listeners import among
from amaze.runlog.recorder import Recorder
from amaze.runlog.topology import Topology

if TYPE_CHECKING:
    from amaze.tracing.spans import RunSpans


class CompiledAmazeGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """`invoke`, `batch` and `stream_events` all run through `stream` and `astream`."""

    builder: Any
    _topology: Topology

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        # LangGraph copies through the constructor, which drops what it doesn't know.
        copied = super().copy(update)
        copied._topology = self._topology
        return copied

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        config, spans = self._traced(self._recorded(config or {}))
        chunks = super().stream(input, config, **options)
        return spans.around(chunks) if spans else chunks

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        config, spans = self._traced(self._recorded(config or {}))
        chunks = super().astream(input, config, **options)
        return spans.around_async(chunks) if spans else chunks

    def _recorded(self, config: RunnableConfig) -> RunnableConfig:
        if settings.run_log() == "off":
            return config
        topology = self._topology
        outer = (
            among(config.get("callbacks"), Recorder)
            or among(_ambient_callbacks(), Recorder)
            or recorder.continued.get()
        )
        if outer:
            outer.remote |= topology.remote
            return config
        return _with_handler(config, Recorder(topology, self.builder._broker_url))

    def _traced(self, config: RunnableConfig) -> tuple[RunnableConfig, "RunSpans | None"]:
        if not tracing.is_on(tracing.DRIVER):
            return config, None
        from amaze.tracing import spans

        callbacks = config.get("callbacks")
        if (
            among(callbacks, spans.RunSpans)
            or among(_ambient_callbacks(), spans.RunSpans)
            or spans.continued.get()
        ):
            return config, None
        own = spans.RunSpans(self.builder.graph_id, among(callbacks, Recorder))
        return _with_handler(config, own), own


def _ambient_callbacks() -> Any:
    return (var_child_runnable_config.get() or {}).get("callbacks")


def _with_handler(config: RunnableConfig, handler: BaseCallbackHandler) -> RunnableConfig:
    callbacks = config.get("callbacks")
    if callbacks is None or isinstance(callbacks, list | tuple):
        return {**config, "callbacks": [*(callbacks or ()), handler]}
    callbacks = callbacks.copy()
    callbacks.add_handler(handler)
    return {**config, "callbacks": callbacks}
