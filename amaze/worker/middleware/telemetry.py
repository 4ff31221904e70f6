"""Carries the driver's run log, trace and LangSmith run on into the handler."""

import dataclasses
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig

from amaze import settings, tracing
from amaze.protocol.job import Job
from amaze.protocol.outcome import Outcome
from amaze.runlog.recorder import Recorder
from amaze.runlog.topology import Topology
from amaze.tracing import smith
from amaze.worker.middleware.base import Middleware

_recorder: ContextVar[Recorder | None] = ContextVar("amaze_attempts_recorder", default=None)


class SubgraphRunLog(Middleware):
    """Adds the nodes of a graph that the handler runs to the driver's run."""

    def __init__(self, graph_id: str) -> None:
        self._topology = Topology(graph_id, frozenset(), "", "")

    def around(self, job: Job, config: RunnableConfig) -> AbstractContextManager[object]:
        if not job.run or settings.run_log() == "off":
            _recorder.set(None)
            return nullcontext()
        _recorder.set(recorder := Recorder(self._topology, None))
        return recorder.continuing(*job.run)

    def on_outcome(self, outcome: Outcome) -> Outcome:
        recorder, error = _recorder.get(), outcome.error
        if recorder and error is not None and recorder.has_logged(error):
            return dataclasses.replace(outcome, logged=True)
        return outcome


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
