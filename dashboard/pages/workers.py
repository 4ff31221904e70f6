"""The live workers, and what each one serves."""

from collections import defaultdict

from fastapi import APIRouter, Request, Response

from amaze import admin

from .. import rendering

router = APIRouter()


@router.get("/workers")
def show(request: Request) -> Response:
    queues = defaultdict(list)
    for node in admin.nodes():
        for worker in node.workers:
            queues[worker].append(node.queue)
    workers = sorted(queues.items(), key=lambda each: each[0].name)
    return rendering.page(request, "workers", workers=workers)
