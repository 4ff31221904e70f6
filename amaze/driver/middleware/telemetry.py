"""What a call tells the run log and the tracers."""

import time
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig

from amaze import tracing
from amaze.runlog.listeners import among
from amaze.runlog.recorder import Recorder, Step
from amaze.tracing import smith

if TYPE_CHECKING:
    from amaze.tracing.spans import CallSpan

_NO_SPAN = nullcontext()


class CallTelemetry:
    """Without a run log, it keeps its facts to itself."""

    def __init__(self, queue: str, config: RunnableConfig) -> None:
        self.config = config
        """Without our own callback handlers, which need no events from the worker."""
        callbacks: Any = config.get("callbacks")
        self.recorder = among(callbacks, Recorder)
        step = None
        if self.recorder and not isinstance(callbacks, list):
            step = self.recorder.steps.get(callbacks.parent_run_id)
            callbacks = self._leave_out(self.recorder, callbacks)
        self._step = step or Step({}, 0, None, entered=True)
        self._step.facts["queue"] = queue
        self._results = self._step.results
        self._entries: dict[str, Any] = {}
        if self.recorder:
            self._entries["run"] = self.recorder.run.id, self.recorder.trace_id
        if (offer := smith.offer(callbacks)) is not None:
            self._entries["langsmith"] = offer
        self._span = self._start_span(queue, callbacks) if tracing.is_running() else None

    def job_entries(self) -> dict[str, Any]:
        return self._entries

    def publishing(self) -> AbstractContextManager[None]:
        """Celery's instrumentation puts the current span into the message."""
        return self._span.current() if self._span else _NO_SPAN

    def hit(self) -> None:
        self._step.cached = True

    def published(self, call_id: str) -> None:
        self._step.facts["call_id"] = call_id
        self._results["attempts"] = 1
        if self.recorder and not self._step.entered:
            self.recorder.enter(self._step)

    def taken_over(self) -> None:
        self._results["attempts"] += 1
        self._results.setdefault("takeovers", []).append(time.time())

    def cut_short(self, seconds_running: float | None) -> None:
        if seconds_running is not None:
            self._results["seconds"] = seconds_running

    def ended(self, ending: dict[str, Any], *, cache_miss: bool) -> None:
        if cache_miss:
            self._results["cache_miss"] = True
        self._results.update((key, ending[key]) for key in ("worker", "seconds") if key in ending)

    def close(self, error: BaseException | None) -> None:
        if self._span:
            self._span.end(
                error,
                cache_hit=self._step.cached,
                call_id=self._step.facts.get("call_id"),
                attempts=self._results.get("attempts"),
                worker=self._results.get("worker"),
            )

    def _leave_out(self, handler: BaseCallbackHandler, callbacks: Any) -> Any:
        rest = callbacks.copy()
        rest.remove_handler(handler)
        self.config = {**self.config, "callbacks": rest}
        return rest

    def _start_span(self, queue: str, callbacks: Any) -> "CallSpan | None":
        from amaze.tracing import spans

        if not (run := among(callbacks, spans.RunSpans)):
            return None
        if not isinstance(callbacks, list):
            self._leave_out(run, callbacks)
        if not self.recorder:
            ids = run.attributes.get("amaze.run_id", ""), run.attributes.get("amaze.trace_id", "")
            self._entries["unlogged_run"] = ids
        return spans.CallSpan(run, queue)
