"""The list of runs. Its filters and its place are all in the URL."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from amaze import admin

from .. import links, rendering

router = APIRouter()

_SIZE = 50


@router.get("/runs")
def show(
    request: Request,
    status: Annotated[str, Query(pattern=f"^({'|'.join(admin.STATUSES)})?$")] = "",
    graph: str = "",
    thread: str = "",
    run: str = "",
    before: Annotated[float | None, Query(allow_inf_nan=False, ge=0)] = None,
    before_run: str = "",
) -> Response:
    if run := run.strip():
        return RedirectResponse(links.run(run), 303)
    filters = {"status": status, "graph": graph, "thread": thread}
    place = None if before is None else admin.Cursor(before, before_run)
    with admin.records() as records:
        runs, older = records.runs.page(_SIZE, **filters, before=place)
        counts, graphs = records.runs.counts(), records.graphs.ids()
    return rendering.page(
        request,
        "runs",
        runs=runs,
        older=older,
        paged=place is not None,
        filters=filters,
        counts=counts,
        graphs=sorted({*graphs, graph} - {""}),
    )
