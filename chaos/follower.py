"""Follows the ledger, and hands each run to the judge once nothing more can happen to it.

Only recent runs are in memory, so a million calls take no more than a thousand do.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from chaos import terms
from chaos.history import Attempt, Call, Delivery, Run
from chaos.judge import Judge

_KEPT_SECONDS = terms.CANCELLED_WITHIN + 10
"""After a run's end. A worker that was frozen may yet start one of its calls."""


class Follower:
    """For any thread."""

    def __init__(self, judge: Judge) -> None:
        self.calls = 0
        """How many have had their outcome."""
        self.latest_burst: dict[str, float] = {}
        """For each driver, the beginning of the latest burst that it has ended."""
        self._judge = judge
        self._lock = threading.Lock()
        self._runs: dict[str, Run] = {}
        self._ended: deque[Run] = deque()
        self._running: set[Attempt] = set()

    def read(self, lines: Iterable[list[Any]]) -> None:
        with self._lock:
            for kind, moment, run_id, *fields in lines:
                self._take(kind, moment, run_id, fields)
            self._judge_until(time.monotonic() - _KEPT_SECONDS)

    def attempts_on(self, worker: str) -> int:
        with self._lock:
            return sum(attempt.worker == worker for attempt in self._running)

    def runs_of(self, driver: str) -> list[Run]:
        with self._lock:
            runs = self._runs.values()
            return [run for run in runs if run.drivers[-1] == driver and run.ended == math.inf]

    def bequeath(self, driver: str) -> list[str]:
        """The runs of a dead driver that another is to resume. The rest end with their driver."""
        runs = self.runs_of(driver)
        with self._lock:
            for run in runs:
                if terms.kind_of(run.id) != terms.DURABLE:
                    self._end(run, time.monotonic(), None)
        return [run.id for run in runs if run.ended == math.inf]

    def close(self) -> None:
        with self._lock:
            for run in self._runs.values():
                if run.ended == math.inf:
                    self._end(run, time.monotonic(), "a run never ended")
            self._judge_until(math.inf)

    def _take(self, kind: str, moment: float, run_id: str, fields: list[Any]) -> None:
        run = self._runs.get(run_id)
        if kind == "outlast":
            self._judge.outlasting.add(run_id)
        elif kind == "begin" and run:
            run.drivers += fields
        elif kind == "begin":
            self._runs[run_id] = Run(run_id, moment, fields, advanced=moment)
        elif not run:
            if kind != "end":
                self._judge.unexcused.add(f"{run_id}: {kind} {fields} long after the run's end")
        elif kind == "finish":
            self._end(run, moment, *fields)
            if terms.kind_of(run_id) == "burst":
                self.latest_burst[run.drivers[-1]] = run.began
        else:
            self._take_for_call(kind, moment, run, *fields)

    def _take_for_call(
        self, kind: str, moment: float, run: Run, name: str, attempt_id: str, *fields: Any
    ) -> None:
        if not (call := run.calls.get(name)):
            is_parallel = "/" in name
            call = run.calls[name] = Call(name, run.began if is_parallel else run.advanced)
        if kind == "start":
            worker, number = fields
            attempt = call.attempts[attempt_id] = Attempt(worker, number, moment)
            self._running.add(attempt)
            if name.startswith("limited"):
                self._judge.limited_starts(attempt)
        elif kind == "unanswered":
            call.attempts[attempt_id].went_unanswered = True
        elif kind == "end":
            call.attempts[attempt_id].ended = moment
            self._running.discard(call.attempts[attempt_id])
        else:
            self.calls += not call.deliveries
            call.deliveries.append(Delivery(attempt_id, run.drivers[-1], moment))
            run.advanced = moment

    def _end(self, run: Run, moment: float, problem: str | None) -> None:
        run.ended, run.problem = moment, problem
        self._ended.append(run)

    def _judge_until(self, moment: float) -> None:
        while self._ended and self._ended[0].ended < moment:
            run = self._runs.pop(self._ended.popleft().id)
            self._judge.judge(run)
            for call in run.calls.values():
                self._running.difference_update(call.attempts.values())
        self._judge.judge_crowds_until(moment)
