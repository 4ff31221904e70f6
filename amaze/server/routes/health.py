"""`/ok`, for a load balancer."""

import asyncio

from fastapi import APIRouter
from starlette.responses import Response

from amaze.errors import BrokerUnavailable
from amaze.runs.store import aask
from amaze.server.encoding import Json

_PATIENCE_SECONDS = 2

router = APIRouter()


@router.get("/ok")
async def ok() -> Response:
    """This route needs no token, so it does not say where the broker is."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await aask(None, lambda store: store.execute("PING"))
    except (TimeoutError, BrokerUnavailable):
        return Json({"ok": False, "detail": "The broker does not answer."}, 503)
    return Json({"ok": True})
