"""What clients may send."""

import json
from typing import Annotated, Any

from pydantic import Field, field_validator

from amaze import admin
from amaze.http.body import Body

Name = Annotated[str, Field(min_length=1, max_length=admin.ID_LENGTH)]
Label = Annotated[str, Field(max_length=admin.ID_LENGTH)]


class Event(Body):
    event: Name
    graph_id: Label | None = None
    node_name: Label | None = None
    trace_id: Label | None = None
    status: Label | None = None
    error: Annotated[str, Field(max_length=16_000)] | None = None
    error_kind: Label | None = None


class Graph(Body):
    graph_id: Name
    nodes: list[Name] = Field(max_length=2000)
    edges: list[tuple[Name, Name]] = Field(max_length=10_000)


class CacheEntry(Body):
    body: Any
    ttl: float = Field(gt=0, le=365 * 86_400)

    @field_validator("body")
    @classmethod
    def _is_finite(cls, body: Any) -> Any:
        json.dumps(body, allow_nan=False)
        return body
