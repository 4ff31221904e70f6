"""What Redis knows at this moment about the processes and calls that the log names."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from amaze.redis import scripts


class LostRun(NamedTuple):
    """A run that the log has as running, though its driver is dead."""

    started_at: float
    ended_at: float
    """When its driver last gave a sign of life."""


class Attempt(NamedTuple):
    number: int
    worker: str | None
    began: float
    ended: float | None
    """For a worker that died, its last sign of life."""
    died: bool

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        number, began, died = stored["number"], stored["began"], stored.get("died", False)
        return cls(number, stored.get("worker"), began, stored.get("ended"), died)


class Whereabouts(NamedTuple):
    state: str
    """One of queued, held, running, lost and done, or discarded after its driver had gone."""
    attempt: int
    lost: list[Attempt]
    claim: Attempt | None
    """The current attempt, once a worker has begun it."""
    failed: bool
    adopted: bool


def lost_runs(client: Any, only: str | None = None) -> dict[str, LostRun]:
    """The lost runs by their ids. With `only`, no other run is looked at."""
    found = scripts.LOST_RUNS.evaluate(client, *([] if only is None else [only]))
    return {run_id: LostRun(float(start), float(end)) for run_id, start, end in found}


def whereabouts(client: Any, call_ids: Sequence[str]) -> dict[str, Whereabouts]:
    """Where these calls are. One that its own driver has released is left out."""
    texts = scripts.WHEREABOUTS.evaluate(client, *call_ids) if call_ids else []
    return {
        call_id: Whereabouts(
            call["state"],
            call["attempt"],
            [Attempt.of(each) for each in call["lost"]],
            Attempt.of(call["claim"]) if "claim" in call else None,
            call.get("failed", False),
            call["adopted"],
        )
        for call_id, text in zip(call_ids, texts, strict=True)
        if (call := json.loads(text))
    }
