"""A step's attempts, with their workers and times: from the log, or from the call's record."""

from typing import NamedTuple

from amaze import admin

from .steps import Step

_MOST_LOCATED = 1000

Places = dict[str, admin.Whereabouts]
"""By a call's id."""


class Attempt(NamedTuple):
    state: str
    """A step's status, a call's state, `died`, `given up`, `vanished`, `unstarted` or `unknown`."""
    worker: str | None = None
    began: float | None = None
    seconds: float = 0


def locate(records: admin.Records, steps: list[Step], known: Places) -> Places:
    """Add where the open calls of these steps are. Of very many, the oldest stand for the rest."""
    ids = [step.facts["call_id"] for step in steps if step.is_open_call]
    wanted = [call_id for call_id in ids if call_id not in known]
    return known | records.runs.whereabouts(wanted[:_MOST_LOCATED])


def fill_in(steps: list[Step], places: Places, now: float) -> None:
    """Split the time of each step with an open call into wait and execution."""
    for step in steps:
        if step.is_open_call and step.call_id in places:
            begun = [each for each in of(step, places, now) if each.began is not None]
            step.execution = sum(each.seconds for each in begun)
            end = max([step.began + step.total, *(each.began or 0 for each in begun)])
            step.wait = max(end - step.began - sum(_within(step, end, each) for each in begun), 0)


def of(step: Step, places: Places, now: float) -> list[Attempt]:
    if not step.call_id:
        return []
    if step.is_open_call:
        place = places.get(step.call_id)
        return _of_record(place, now) if place else [Attempt("unknown")]
    facts = step.facts
    lost = [_lost(admin.Attempt.of(each)) for each in facts.get("lost", ())]
    count, worker, seconds = facts.get("attempts", 1), facts.get("worker"), facts.get("seconds", 0)
    if len(lost) >= count and not worker:
        return lost
    # The first release logged only when an attempt was lost, and Redis may lose a call's record.
    vanished = [Attempt("vanished")] * (count - 1 - len(lost))
    if not (worker or seconds):
        return [*lost, *vanished, Attempt("unstarted")]
    state = "done" if "raised_in" in facts else step.status
    return [*lost, *vanished, Attempt(state, worker, step.began + step.total - seconds, seconds)]


def _of_record(place: admin.Whereabouts, now: float) -> list[Attempt]:
    lost = [_lost(each) for each in place.lost]
    if not (claim := place.claim):
        return [*lost, Attempt("unstarted" if place.state == "discarded" else place.state)]
    state = "failed" if place.failed else {"discarded": "cancelled"}.get(place.state, place.state)
    # A worker of the first release doesn't note when it finished.
    ended = claim.ended or (now if state == "running" else claim.began)
    return [*lost, Attempt(state, claim.worker, claim.began, max(ended - claim.began, 0))]


def _lost(attempt: admin.Attempt) -> Attempt:
    seconds = (attempt.ended or attempt.began) - attempt.began
    return Attempt("died" if attempt.died else "given up", attempt.worker, attempt.began, seconds)


def _within(step: Step, end: float, attempt: Attempt) -> float:
    began = attempt.began or 0
    return max(min(began + attempt.seconds, end) - max(began, step.began), 0)
