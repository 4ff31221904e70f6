"""Each cached node's hit rate and entries, and the button that clears them."""

import math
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
def show(request: Request, node: str = "", page: Annotated[int, Query(ge=1)] = 1) -> Response:
    served = [each.queue for each in admin.nodes()]
    with admin.records() as records:
        cache, totals = records.cache, records.traffic.totals()
        rows = [
            Row(queue, cache.ttl(queue), cache.count(queue), totals.get(queue, admin.Tally()))
            for queue in sorted({*served, *totals})
        ]
        rows = [row for row in rows if row.ttl or row.entries]
        chosen = next((row for row in rows if node in ("", row.queue)), None)
        pages = max(math.ceil(chosen.entries / _SIZE), 1) if chosen else 1
        page = min(page, pages)
        return rendering.page(
            request,
            "cache",
            now=records.now(),
            rows=rows,
            chosen=chosen,
            page=page,
            pages=pages,
            entries=cache.latest(chosen.queue, _SIZE, skip=(page - 1) * _SIZE) if chosen else [],
            versions=sorted(cache.versions(chosen.queue)) if chosen else [],
            usage=records.cache_usage(),
        )


@router.post("/cache")
def clear(request: Request, clear: Annotated[str, Query(min_length=1)]) -> Response:
    back = links.to("/cache", node=clear)
    request.state.attempted = "clear the cache", back
    with admin.records() as records:
        records.cache.clear(clear)
    return RedirectResponse(back, 303)
