"""One run's page: why it is stuck, slow or failed, its graph, and its timeline."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from amaze import admin

from .. import links, rendering
from ..run import attempts, drawing, holdups, steps, timeline
from ..run.steps import Step

router = APIRouter()

_SIZE = 50


@dataclass
class View:
    """Which of the steps are listed."""

    node: str = ""
    show: Literal["all", "problems", "slowest"] = "all"
    page: Annotated[int, Query(ge=1)] = 1


def render(request: Request, records: admin.Records, run: admin.Run, view: View) -> Response:
    events, now = records.runs.events(run.run_id), records.now()
    record = records.durable.get([run.run_id]).get(run.run_id) if run.is_durable else None
    run_attempts = attempts.of_durable_run(run, record, events, now) if run.is_durable else []
    is_waiting = record is not None and record.status == "queued"
    until, running = run.ended_at or now, run.status == "running"
    every = steps.of(attempts.with_cuts(events, run_attempts), until, running=running)
    places = attempts.locate(records, every, {})
    attempts.fill_in(every, places, now)
    chosen = _chosen(every, view)
    pages = max(math.ceil(len(chosen) / _SIZE), 1)
    view.page = min(view.page, pages)
    listed = chosen[(view.page - 1) * _SIZE : view.page * _SIZE]
    places = attempts.locate(records, listed, places)
    attempts.fill_in(listed, places, now)
    scale = timeline.Scale(*_extent(run, every, places, now))
    graph = records.graphs.get(run.graph_id, run.topology)
    return rendering.page(
        request,
        "run",
        now=now,
        run=run,
        record=record,
        run_attempts=run_attempts,
        waiting=record and is_waiting and holdups.of_durable_run(records, record),
        view=view,
        pages=pages,
        scale=scale,
        steps=every,
        chosen=len(chosen),
        listed=listed,
        places=places,
        attempts_of=lambda step: attempts.of(step, places, now),
        waits=attempts.waits,
        tries=steps.tries(every),
        live_workers={member.worker.name for member in records.fleet.members()},
        earlier=run.resumes and records.runs.get(run.resumes),
        holdups=holdups.of(records, run, every, places) if running and not is_waiting else [],
        culprit=steps.culprit(run, every),
        slowest=max(every, key=lambda step: step.execution, default=None),
        longest_wait=max(every, key=lambda step: step.wait, default=None),
        ending=next((event for event in reversed(events) if event["event"] == "run-end"), {}),
        cut=bool(events) and run.topology and events[0]["event"] != "run-start",
        notes=[event for event in events if event["event"] not in steps.EVENTS][-_SIZE:],
        lanes=timeline.lanes(every, scale) if len(every) > _SIZE else [],
        picture=graph and drawing.of(graph, every, finished=run.status == "done"),
    )


@router.post("/runs/{run_id:path}/cancel")
def cancel(request: Request, run_id: str) -> Response:
    request.state.attempted = "cancel the run", links.run(run_id)
    with admin.records() as records:
        if records.run(run_id) is None:
            raise HTTPException(404, "run-not-found")
        if not records.runs.cancel(run_id):
            raise HTTPException(409, "The run has ended, or its driver takes no such request.")
    if rendering.wants_page(request):
        return RedirectResponse(links.run(run_id), 303)
    return JSONResponse({"status": "ok"})


def _extent(
    run: admin.Run, every: list[Step], places: attempts.Places, now: float
) -> tuple[float, float]:
    """The run's start and end, or further out for a call that two drivers had in turn."""
    shared = (step for step in every if step.status == "abandoned" or "adopted" in step.facts)
    moments = [run.started_at, run.ended_at or now]
    for step in itertools.islice(shared, 1000):
        for attempt in attempts.of(step, places, now):
            if attempt.began is not None:
                moments += attempt.began, attempt.began + attempt.seconds
    return min(moments), max(moments)


def _chosen(every: list[Step], view: View) -> list[Step]:
    chosen = [step for step in every if view.node in ("", step.label, step.root)]
    if view.show == "problems":
        return [step for step in chosen if step.is_troubled]
    if view.show == "slowest":
        return sorted(chosen, key=lambda step: -step.execution)
    return chosen
