"""The front page: each node's workers, queue and recent calls."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from amaze import admin

from .. import rendering

router = APIRouter()

_MINUTES = 15
_LONG_WAIT = 5
_MANY_WAITING = 50


@dataclass(frozen=True)
class Row:
    node: admin.NodeStatus
    members: list[admin.Member]
    """The workers that have its handler, also those that take no more of its calls."""
    minutes: list[admin.Tally]
    total: admin.Tally
    rate: float
    """Calls in the last 60 seconds."""

    @property
    def stranded(self) -> bool:
        return bool(self.node.stranded)

    @property
    def backed_up(self) -> bool:
        if self.node.oldest_wait is None:
            return False  # More workers would not help runs that wait for their threads.
        is_behind = self.node.depth >= _MANY_WAITING or self.node.oldest_wait >= _LONG_WAIT
        return is_behind and not self.stranded

    @property
    def kind(self) -> str | None:
        return next((member.kinds[self.node.queue] for member in self.members), None)

    @property
    def noun(self) -> str:
        return "call" if self.node.node_name else "durable run"

    @property
    def running(self) -> int:
        return sum(member.calls_of(self.node.queue) for member in self.members)

    @property
    def stopping(self) -> int:
        return sum(member.stopping for member in self.members)

    @property
    def is_limited(self) -> bool:
        return any(self.node.queue in member.limited for member in self.members)


class Build(NamedTuple):
    name: str | None
    workers: int
    running: int
    waiting: int


@router.get("/")
def show(request: Request) -> Response:
    nodes = {node.queue: node for node in admin.nodes()}
    with admin.records() as records:
        recent, runs = records.traffic.by_minute(_MINUTES), records.runs.counts()
        members, now = records.fleet.members(), records.now()
        unserved = ((queue, build) for queue, node in nodes.items() for build in node.stranded)
        commands = {each: records.fleet.worker_command(*each) for each in unserved}
    busy = (queue for member in members for queue in member.running or ())
    rows = [
        _row(nodes.get(queue) or admin.NodeStatus.idle(queue), members, recent.get(queue), now)
        for queue in sorted({*nodes, *recent, *busy})
    ]
    rows.sort(key=lambda row: (not row.stranded, not row.backed_up))
    return rendering.page(
        request,
        "nodes",
        rows=rows,
        runs=runs,
        members=members,
        commands=commands,
        builds=_builds(rows, members),
        minutes=_MINUTES,
        total=sum((row.total for row in rows), admin.Tally()),
    )


def _builds(rows: list[Row], members: list[admin.Member]) -> list[Build]:
    """Empty unless a worker or a waiting call has a build. Workers that are stopping count too."""
    waiting: Counter[str | None] = Counter()
    for row in rows:
        waiting.update(
            {each.name: each.depth for each in row.node.builds} or {None: row.node.depth}
        )
    names = {member.worker.build for member in members}.union(+waiting)
    builds = []
    for name in sorted(names, key=lambda name: name or "") if any(names) else ():
        own = [member for member in members if member.worker.build == name]
        running = sum(member.calls_of(queue) for member in own for queue in member.kinds)
        builds.append(Build(name, len(own), running, waiting[name]))
    return builds


def _row(
    node: admin.NodeStatus,
    members: list[admin.Member],
    minutes: list[admin.Tally] | None,
    now: float,
) -> Row:
    minutes = minutes or [admin.Tally()] * _MINUTES
    total = admin.Tally()
    for minute in minutes:
        total.update(minute)
    still_in_view = 1 - now % 60 / 60
    rate = minutes[-1]["calls"] + minutes[-2]["calls"] * still_in_view
    return Row(node, [each for each in members if node.queue in each.kinds], minutes, total, rate)
