"""The rest of LangGraph's API, which answers 501 and names itself."""

from fastapi import APIRouter, HTTPException, Request

_ANY = "GET POST PUT PATCH DELETE"
_ROUTES = {
    "Crons": [
        f"{_ANY} /runs/crons",
        f"{_ANY} /runs/crons/{{rest:path}}",
        f"{_ANY} /threads/{{thread_id}}/runs/crons",
    ],
    "The store": [f"{_ANY} /store/{{rest:path}}"],
    "Changing assistants": ["POST /assistants", "PATCH DELETE /assistants/{assistant_id}"],
    "Assistant versions": [
        "GET POST /assistants/{assistant_id}/versions",
        "POST /assistants/{assistant_id}/latest",
    ],
    "Listing subgraphs": [
        "GET /assistants/{assistant_id}/subgraphs",
        "GET /assistants/{assistant_id}/subgraphs/{namespace}",
    ],
    "Counting": ["POST /assistants/count", "POST /threads/count"],
    "Changing a thread's metadata": [
        "PATCH /threads/{thread_id}",
        "PATCH /threads/{thread_id}/state",
    ],
    "Copying a thread": ["POST /threads/{thread_id}/copy"],
    "Pruning threads": ["POST /threads/prune"],
    "A thread's storage": ["GET /threads/{thread_id}/storage"],
    "History by GET": ["GET /threads/{thread_id}/history"],
    "A thread's stream": ["GET /threads/{thread_id}/stream"],
    "The command protocol": [
        "POST /threads/{thread_id}/commands",
        "GET POST /threads/{thread_id}/stream/events",
    ],
    "Runs in bulk": ["POST /runs/batch", "POST /runs/cancel"],
    "Deleting a run": ["DELETE /threads/{thread_id}/runs/{run_id}"],
    "MCP and A2A": [f"{_ANY} /mcp", f"{_ANY} /mcp/", f"{_ANY} /a2a/{{rest:path}}"],
    "Generative UI": [f"{_ANY} /ui/{{rest:path}}"],
    "The server's own pages": ["GET /info", "GET /metrics", "GET /docs", "GET /openapi.json"],
}

router = APIRouter()


async def _refuse(request: Request) -> None:
    feature = request.scope["route"].name
    raise HTTPException(
        501,
        f"{feature}: amaze serve does not implement {request.method} {request.url.path}. "
        "docs/serving.md lists the routes that work.",
    )


for _feature, _routes in _ROUTES.items():
    for _route in _routes:
        *_methods, _path = _route.split()
        router.add_api_route(_path, _refuse, methods=_methods, name=_feature)
