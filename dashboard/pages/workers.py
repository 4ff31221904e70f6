"""The live workers: what each one serves, and what it is running."""

from fastapi import APIRouter, Request, Response

from amaze import admin

from .. import rendering

router = APIRouter()


@router.get("/workers")
def show(request: Request) -> Response:
    with admin.records() as records:
        members = records.fleet.members()
    return rendering.page(request, "workers", members=members)
