"""What a running run is waiting for."""

from collections import defaultdict
from typing import NamedTuple

from amaze import admin

from .steps import Step

_MOST_LOCATED = 500
_ORDER = ("unserved", "lost", "held", "queued", "running", "local", "unknown")


class Holdup(NamedTuple):
    """The steps of one node that are in one state."""

    state: str
    steps: list[Step]
    workers: list[str]
    node: admin.NodeStatus | None


def locate(
    records: admin.Records, open_calls: list[Step], listed: list[Step]
) -> dict[str, admin.Whereabouts]:
    """Where the oldest and the listed of the open calls are, by their ids."""
    steps = open_calls[:_MOST_LOCATED] + [step for step in listed if step.status == "running"]
    return records.runs.whereabouts([step.call_id for step in steps if step.call_id])


def of(steps: list[Step], places: dict[str, admin.Whereabouts]) -> list[Holdup]:
    nodes = {node.queue: node for node in admin.nodes()}
    groups = defaultdict(list)
    for step in steps:
        if step.status == "running":
            groups[step.label, _state(step, places, nodes)].append(step)
    holdups = []
    for (_, state), group in groups.items():
        located = (places[step.call_id] for step in group if step.call_id in places)
        workers = sorted({place.worker for place in located if place.worker})
        holdups.append(Holdup(state, group, workers, nodes.get(group[0].facts.get("queue", ""))))
    return sorted(holdups, key=lambda holdup: _ORDER.index(holdup.state))


def _state(
    step: Step, places: dict[str, admin.Whereabouts], nodes: dict[str, admin.NodeStatus]
) -> str:
    if not step.call_id:
        return "local"
    state = places[step.call_id].state if step.call_id in places else "unknown"
    node = nodes.get(step.facts["queue"])
    if state in ("queued", "held") and not (node and node.workers):
        return "unserved"
    return state if state in _ORDER else "unknown"
