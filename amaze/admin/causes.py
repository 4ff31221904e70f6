"""Failures, grouped by their cause."""

import json
from dataclasses import dataclass
from typing import Any

from amaze.protocol import keys


@dataclass(frozen=True)
class Cause:
    """The failures of one node with one type, raised in one place. The texts are the last one's."""

    id: str
    graph_id: str
    node_name: str | None
    """None where the graph itself failed."""
    count: int
    first_at: float
    last_at: float
    run_id: str
    error: str
    error_kind: str
    traceback: str


class Causes:
    def __init__(self, client: Any) -> None:
        self._client = client

    def count(self) -> int:
        return int(self._client.zcard(keys.FAILURES))

    def latest(self, size: int, skip: int = 0) -> list[Cause]:
        ids = self._client.zrevrange(keys.FAILURES, skip, skip + size - 1)
        pipeline = self._client.pipeline(transaction=False)
        for cause in ids:
            pipeline.hgetall(keys.FAILURE + cause)
        found = zip(ids, pipeline.execute(), strict=True)
        return [_cause(*each) for each in found if each[1].get("v") == str(keys.RECORD_VERSION)]


def _cause(cause: str, fields: dict[str, str]) -> Cause:
    event = json.loads(fields["event"])
    return Cause(
        cause,
        fields["graph_id"],
        event.get("node_name"),
        int(fields["count"]),
        float(fields["first_at"]),
        event["ts"],
        fields["run_id"],
        event["error"],
        event["error_kind"],
        event["traceback"],
    )
