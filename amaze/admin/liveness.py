"""What Redis knows at this moment about the processes and calls that the log names."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from amaze.protocol import keys
from amaze.redis import scripts

_ENDING = {
    "event": "run-end",
    "status": "failed",
    "error": "The driver died, or exited, before the run ended.",
    "error_kind": "proxy_block",
}


class Whereabouts(NamedTuple):
    state: str
    """One of queued, held, running, lost and done."""
    attempt: int
    worker: str | None
    wait: float | None
    """Seconds from its queueing until its claim, if it runs."""


def fail_dead_runs(client: Any) -> None:
    """Mark the runs of dead drivers as failed, which those drivers can no longer do."""
    if not (drivers := scripts.DRIVERS.evaluate(client)):
        return
    _, dead = scripts.WATCH.evaluate(client, "[]", json.dumps(drivers))
    if dead:
        scripts.FAIL_RUNS.evaluate(
            client, json.dumps(dict.fromkeys(dead, True)), json.dumps(_ENDING)
        )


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
