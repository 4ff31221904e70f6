"""Each cached node's hit rate and entries, and the button that clears them."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from amaze import admin

from .. import links, rendering

router = APIRouter()

_SIZE = 25


class Row(NamedTuple):
    queue: str
    ttl: float | None
    entries: int
    tally: admin.Tally


@router.get("/cache")
def show(request: Request, node: str = "") -> Response:
    served = [each.queue for each in admin.nodes()]
    with admin.records() as records:
        cache, totals = records.cache, records.traffic.totals()
        rows = [
            Row(queue, cache.ttl(queue), cache.count(queue), totals.get(queue, admin.Tally()))
            for queue in sorted({*served, *totals})
        ]
        rows = [row for row in rows if row.ttl or row.entries]
        chosen = next((row for row in rows if node in ("", row.queue)), None)
        entries = cache.latest(chosen.queue, _SIZE) if chosen else []
    return rendering.page(request, "cache", rows=rows, chosen=chosen, entries=entries)


@router.post("/cache")
def clear(clear: Annotated[str, Query(min_length=1)]) -> Response:
    with admin.records() as records:
        records.cache.clear(clear)
    return RedirectResponse(links.to("/cache", node=clear), 303)
