"""Failures, grouped by cause."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from amaze import admin

from .. import rendering

router = APIRouter()

_SIZE = 25


@router.get("/failures")
def show(request: Request, page: Annotated[int, Query(ge=1, le=1000)] = 1) -> Response:
    with admin.records() as records:
        causes = records.failures.latest(_SIZE, skip=(page - 1) * _SIZE)
        more = records.failures.count() > page * _SIZE
        now = records.now()
    return rendering.page(request, "failures", now=now, causes=causes, page=page, more=more)
