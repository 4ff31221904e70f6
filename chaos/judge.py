"""Holds each run against the guarantees, and keeps only the totals."""

import math
from collections import Counter, defaultdict, deque

from chaos import excuses, terms
from chaos.durations import Durations
from chaos.history import Attempt, Call, Fault, Run

_EXAMPLES = 5
_DEATHS_TO_GIVE_UP = 3


class Breaches:
    """How often one promise was broken, with the first few cases."""

    def __init__(self) -> None:
        self.count = 0
        self.examples: list[str] = []

    def add(self, example: str) -> None:
        self.count += 1
        if self.count <= _EXAMPLES:
            self.examples.append(example)


class Judge:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        """Each is added before it strikes."""
        self.warm_since = math.inf
        """Earlier calls waited for processes to start, and are not timed."""
        self.lost = Breaches()
        self.twice = Breaches()
        self.broken_streams = Breaches()
        self.unexcused = Breaches()
        self.outlasting = Breaches()
        self.over_the_limit = Breaches()
        self.runs: Counter[str] = Counter()
        self.excused: Counter[str] = Counter()
        self.adopted = 0
        self.given_up = 0
        self.most_limited = 0
        self.takeovers: dict[str, Durations] = defaultdict(Durations)
        self.in_calm = Durations()
        self.beside_a_fault = Durations()
        self._limited: list[Attempt] = []
        self._crowds: deque[list[Attempt]] = deque()

    def judge(self, run: Run) -> None:
        self.runs[terms.kind_of(run.id)] += 1
        faults = [f for f in self.faults if f.mended >= run.began - terms.WORKER_TIMEOUT]
        if run.problem:
            self._judge_problem(run, run.problem, [f for f in faults if f.began <= run.ended])
        for call in run.calls.values():
            if len({each.driver for each in call.deliveries}) < len(call.deliveries):
                self.twice.add(_story(run, call, faults))
            if len(call.attempts) > 1:
                self._judge_repeats(run, call, faults)
            self._count_hits(run, call, faults)
            if call.asked >= self.warm_since:
                self._time(run, call, faults)

    def limited_starts(self, attempt: Attempt) -> None:
        running = [each for each in self._limited if each.ended == math.inf]
        self._limited = self._holding_places([*running, attempt])
        if len(self._limited) > terms.MAX_CONCURRENCY:
            # Whether a fault was grave may be known only once it is over.
            self._crowds.append(self._limited)
        else:
            self.most_limited = max(self.most_limited, len(self._limited))

    def judge_crowds_until(self, moment: float) -> None:
        while self._crowds and (at := self._crowds[0][-1].began) < moment:
            crowd = self._holding_places(self._crowds.popleft())
            began = min((each.began for each in crowd), default=at)
            if not any(excuses.lost_writes(began, at, fault) for fault in self.faults):
                self.most_limited = max(self.most_limited, len(crowd))
                if len(crowd) > terms.MAX_CONCURRENCY:
                    self.over_the_limit.add(f"at {at:.2f}: {crowd}")

    def _holding_places(self, attempts: list[Attempt]) -> list[Attempt]:
        """Without those whose workers were gone when the last began, which frees their places."""
        faults = [
            each for each in self.faults if each.is_grave and each.began <= attempts[-1].began
        ]
        return [a for a in attempts if not any(excuses.lost_its_worker(a, f) for f in faults)]

    def _judge_problem(self, run: Run, problem: str, faults: list[Fault]) -> None:
        story = f"{run.id}, {run.began:.2f} to {run.ended:.2f}: {problem}{_listed(faults)}"
        deaths = sum(f.is_grave and f.side == "worker" and f.mended >= run.began for f in faults)
        if problem == terms.BROKEN_STREAM:
            if not any(excuses.lost_writes(run.began, run.ended, fault) for fault in faults):
                self.broken_streams.add(story)
        elif problem == terms.APPLIED_TWICE:
            self.twice.add(story)
        elif problem.startswith("WorkerLost") and deaths >= _DEATHS_TO_GIVE_UP:
            self.given_up += 1
        else:
            self.lost.add(story)

    def _judge_repeats(self, run: Run, call: Call, faults: list[Fault]) -> None:
        """Each attempt needs an excuse, except the one whose outcome counted."""
        found = {each: excuses.excuse(run, call, each, faults) for each in call.attempts.values()}
        if call.deliveries:
            last = call.attempts[call.deliveries[-1].attempt]
        else:
            last = max(found, key=lambda each: (found[each] is None, each.began))
        for attempt, fault in found.items():
            if attempt is last:
                continue
            if not fault:
                self.unexcused.add(_story(run, call, faults))
                continue
            self.excused[fault.name] += 1
            # A limited call may have to wait for a place as well.
            if fault.alone and fault.side == "worker" and not call.name.startswith("limited"):
                successor = min(a.began for a in found if a.began >= fault.began)
                if attempt.began < fault.began:
                    self.takeovers[fault.name].add(successor - fault.began)

    def _count_hits(self, run: Run, call: Call, faults: list[Fault]) -> None:
        closed = run.closing_of(call)
        for fault in faults:
            if call.asked <= fault.began <= closed:
                workers = [a.worker for a in call.attempts.values() if a.began <= fault.began]
                fault.hits += fault.target in ("redis", *run.drivers, *workers)
        if len(run.drivers) > 1 and call.deliveries:
            winner = call.attempts[call.deliveries[-1].attempt]
            self.adopted += any(
                fault.name == "kill driver"
                and fault.target in run.drivers
                and winner.began <= fault.began
                and fault.ended <= closed
                for fault in faults
            )

    def _time(self, run: Run, call: Call, faults: list[Fault]) -> None:
        """How long a call that no fault touched took, less its handler's own time."""
        if len(call.attempts) > 1 or not call.deliveries or call.name.startswith("limited"):
            return
        (attempt,), closed = call.attempts.values(), run.closing_of(call)
        targets = {f.target for f in faults if f.began <= closed and call.asked <= f.mended}
        if attempt.number == 1 and targets.isdisjoint(("redis", attempt.worker, *run.drivers)):
            durations = self.beside_a_fault if targets else self.in_calm
            durations.add(closed - call.asked - (attempt.ended - attempt.began))


def _story(run: Run, call: Call, faults: list[Fault]) -> str:
    attempts = (
        f"\n      attempt {a.number} ({name}) on {a.worker}, {a.began:.2f} to {a.ended:.2f}"
        for name, a in call.attempts.items()
    )
    deliveries = (f"\n      {d.driver} got {d.attempt} at {d.time:.2f}" for d in call.deliveries)
    near = [fault for fault in faults if fault.began <= run.closing_of(call)]
    return f"{run.id} {call.name}{''.join(attempts)}{''.join(deliveries)}{_listed(near)}"


def _listed(faults: list[Fault]) -> str:
    return "".join(f"\n      {f.name}: {f.target}, {f.began:.2f} to {f.ended:.2f}" for f in faults)
