"""One run's page: why it is stuck, slow or failed, its graph, and its timeline."""

import math
import time
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from amaze import admin

from .. import rendering
from ..run import drawing, holdups, steps, timeline
from ..run.steps import Step

_SIZE = 50


@dataclass
class View:
    """Which of the steps are listed."""

    node: str = ""
    show: Literal["all", "problems", "slowest"] = "all"
    page: Annotated[int, Query(ge=1)] = 1


def render(request: Request, records: admin.Records, run: admin.Run, view: View) -> Response:
    events = records.runs.events(run.run_id)
    until = run.ended_at or time.time()
    every = steps.of(events, until, running=run.status == "running")
    graph = records.graphs.get(run.graph_id, run.topology)
    scale = timeline.Scale(run.started_at, until)
    chosen = _chosen(every, view)
    pages = max(math.ceil(len(chosen) / _SIZE), 1)
    view.page = min(view.page, pages)
    listed = chosen[(view.page - 1) * _SIZE : view.page * _SIZE]
    open_calls = [step for step in every if step.status == "running" and step.call_id]
    places = holdups.locate(records, open_calls, listed)
    for step in open_calls:
        if (place := places.get(step.call_id or "")) and place.wait is not None:
            step.facts = step.facts | {"wait": min(place.wait, step.total)}
    return rendering.page(
        request,
        "run",
        run=run,
        view=view,
        pages=pages,
        scale=scale,
        steps=every,
        chosen=len(chosen),
        listed=listed,
        places=places,
        holdups=holdups.of(every, places) if run.status == "running" else [],
        culprit=steps.culprit(run, every),
        slowest=max(every, key=lambda step: step.total, default=None),
        ending=next((event for event in reversed(events) if event["event"] == "run-end"), {}),
        cut=bool(events) and run.topology and events[0]["event"] != "run-start",
        notes=[event for event in events if event["event"] not in steps.EVENTS][-_SIZE:],
        lanes=timeline.lanes(every, scale) if len(every) > _SIZE else [],
        picture=graph and drawing.of(graph, every, finished=run.status == "done"),
    )


def _chosen(every: list[Step], view: View) -> list[Step]:
    chosen = [step for step in every if view.node in ("", step.label, step.root)]
    if view.show == "problems":
        return [step for step in chosen if step.is_troubled]
    if view.show == "slowest":
        return sorted(chosen, key=lambda step: -step.total)
    return chosen
