"""What Redis knows at this moment about the processes and calls that the log names."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from amaze.protocol import keys
from amaze.redis import scripts


class LostRun(NamedTuple):
    """A run that the log has as running, though its driver is dead."""

    started_at: float
    ended_at: float
    """When its driver last gave a sign of life."""


class Whereabouts(NamedTuple):
    state: str
    """One of queued, held, running, lost and done."""
    attempt: int
    worker: str | None
    wait: float | None
    """Seconds from its queueing until its claim, if it runs."""


def lost_runs(client: Any, only: str | None = None) -> dict[str, LostRun]:
    """The lost runs by their ids. With `only`, no other run is looked at."""
    found = scripts.LOST_RUNS.evaluate(client, *([] if only is None else [only]))
    return {run_id: LostRun(float(start), float(end)) for run_id, start, end in found}


def whereabouts(client: Any, call_ids: Sequence[str]) -> dict[str, Whereabouts]:
    """Where these calls are. One that its driver has released is left out."""
    pipeline = client.pipeline(transaction=False)
    for call_id in call_ids:
        pipeline.hmget(keys.CALL + call_id, "state", "attempt", "token", "queued_at", "claimed_at")
    names: dict[str, str | None] = {}
    found = {}
    for call_id, record in zip(call_ids, pipeline.execute(), strict=True):
        state, attempt, token, queued_at, claimed_at = record
        process = token.partition(":")[0] if state == "running" else ""
        if process and process not in names:
            member = client.get(keys.MEMBER + process)
            names[process] = member and json.loads(member)["worker"]["name"]
        if state:
            wait = (int(claimed_at) - int(queued_at)) / 1000 if process and claimed_at else None
            found[call_id] = Whereabouts(state, int(attempt), names.get(process), wait)
    return found
