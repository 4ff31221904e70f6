"""The list of runs. Its filters and its place are all in the URL."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from amaze import admin

from .. import links, rendering

router = APIRouter()

_SIZE = 50
_FILTERS = (*admin.STATUSES, admin.UNANSWERED)
_MOST_EVENTS_READ = 10_000


@router.get("/runs")
def show(
    request: Request,
    status: Annotated[str, Query(pattern=f"^({'|'.join(_FILTERS)})?$")] = "",
    graph: str = "",
    thread: str = "",
    run: str = "",
    before: Annotated[float | None, Query(allow_inf_nan=False, ge=0)] = None,
    before_run: str = "",
) -> Response:
    place = None if before is None else admin.Cursor(before, before_run)
    with admin.records() as records:
        filters = {"status": status, "graph": graph, "thread": records.runs.thread_meant_by(thread)}
        if sought := run.strip():
            runs, older = records.runs.find(run, _SIZE), None
            if len(runs) < 2:
                return RedirectResponse(links.run(runs[0].run_id if runs else sought), 303)
        else:
            runs, older = records.runs.page(_SIZE, **filters, before=place)
        is_front = not (sought or place) and status in ("", "running")
        waiting = [
            each
            for each in (records.durable.waiting() if is_front else ())
            if graph in ("", each.queue) and filters["thread"] in ("", each.thread_id)
        ]
        stranded = {(node.queue, build) for node in admin.nodes() for build in node.stranded}
        return rendering.page(
            request,
            "runs",
            now=records.now(),
            runs=runs,
            unserved=_unserved(records, runs, stranded),
            waiting=waiting,
            stranded=stranded,
            durable_usage=records.durable_usage(),
            older=older,
            paged=place is not None,
            filters=filters,
            sought=sought,
            counts=records.runs.counts(),
            unanswered=records.runs.count_unanswered(),
            usage=records.run_log_usage(),
            graphs=sorted({*records.graphs.ids(), graph} - {""}),
        )


def _unserved(
    records: admin.Records, runs: list[admin.Run], stranded: set[tuple[str, str | None]]
) -> dict[str, list[str]]:
    """By a running run's id, the queues with no worker in which it or its calls wait."""
    running = [run for run in runs if run.status == "running" and stranded]
    durable = records.durable.get([run.run_id for run in running if run.is_durable])
    found = {}
    for run in running:
        queues = records.runs.awaited_queues(run.run_id, _MOST_EVENTS_READ // len(running))
        awaited = {(queue, run.build) for queue in queues}
        if (record := durable.get(run.run_id)) and record.status == "queued":
            awaited.add((record.queue, record.build))
        found[run.run_id] = sorted(queue for queue, _ in awaited & stranded)
    return found
