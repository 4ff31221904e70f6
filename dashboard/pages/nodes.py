"""The front page: each node's workers, queue and recent calls."""

import time
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from amaze import admin

from .. import rendering

router = APIRouter()

_MINUTES = 15


@dataclass(frozen=True)
class Row:
    node: admin.NodeStatus
    minutes: list[admin.Tally]
    total: admin.Tally
    rate: float
    """Calls in the last 60 seconds."""

    @property
    def stranded(self) -> bool:
        return bool(self.node.depth) and not self.node.workers


@router.get("/")
def show(request: Request) -> Response:
    nodes = {node.queue: node for node in admin.nodes()}
    with admin.records() as records:
        recent, runs = records.traffic.by_minute(_MINUTES), records.runs.counts()
    rows = [_row(queue, nodes.get(queue), recent.get(queue)) for queue in sorted({*nodes, *recent})]
    rows.sort(key=lambda row: not row.stranded)
    return rendering.page(
        request,
        "nodes",
        rows=rows,
        runs=runs,
        minutes=_MINUTES,
        total=sum((row.total for row in rows), admin.Tally()),
        workers=len({worker for node in nodes.values() for worker in node.workers}),
    )


def _row(queue: str, node: admin.NodeStatus | None, minutes: list[admin.Tally] | None) -> Row:
    node = node or admin.NodeStatus.idle(queue)
    minutes = minutes or [admin.Tally()] * _MINUTES
    total = admin.Tally()
    for minute in minutes:
        total.update(minute)
    still_in_view = 1 - time.time() % 60 / 60
    return Row(node, minutes, total, minutes[-1]["calls"] + minutes[-2]["calls"] * still_in_view)
