"""Carries the driver's run log, trace and LangSmith run on into the handler."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from langchain_core.runnables import RunnableConfig

from amaze import settings, tracing
from amaze.protocol.job import Job
from amaze.runlog.recorder import Recorder
from amaze.runlog.topology import Topology
from amaze.tracing import smith
from amaze.worker.middleware.base import Middleware


class SubgraphRunLog(Middleware):
    """Adds the nodes of a graph that the handler runs to the driver's run."""

    def __init__(self, graph_id: str) -> None:
        self._topology = Topology(graph_id, frozenset(), "", "")

    def around(self, job: Job, config: RunnableConfig) -> AbstractContextManager[object]:
        if not job.run or settings.run_log() == "off":
            return nullcontext()
        return Recorder(self._topology, None).continuing(*job.run)


class SubgraphSpans(Middleware):
    """Gives a span to each node of a graph that the handler runs."""

    def __init__(self, graph_id: str) -> None:
        self._graph_id = graph_id

    def around(self, job: Job, config: RunnableConfig) -> AbstractContextManager[object]:
        if not (ids := job.run or job.unlogged_run) or not tracing.is_on(tracing.WORKER):
            return nullcontext()
        from amaze.tracing.spans import RunSpans

        return RunSpans(self._graph_id).continuing(*ids)


class LangSmithReporting(Middleware):
    def around(self, job: Job, config: RunnableConfig) -> AbstractContextManager[object]:
        callbacks: Any = config["callbacks"]
        return nullcontext() if job.langsmith is None else smith.reporting(job.langsmith, callbacks)
