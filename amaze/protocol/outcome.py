"""How a call ended, and what Celery's result backend holds about that."""

import asyncio
import base64
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from pydantic_core import from_json, to_json

from amaze.protocol.codec import Payload

Kind = Literal["value", "interrupt", "parent command", "drained", "error", "cancelled"]


class Outcome(NamedTuple):
    kind: Kind
    parcel: Payload
    error_type: str = ""

    def celery_result(self, call_id: str) -> bytes:
        """The JSON that `AsyncResult` reads.

        Flower shows `result`, so that holds no state. The packed outcome is a field beside it.
        """
        status = {"error": "FAILURE", "cancelled": "REVOKED"}.get(self.kind, "SUCCESS")
        failure: dict[str, object] = {
            "exc_type": self.error_type,
            "exc_message": [],
            "exc_module": None,
        }
        return to_json(
            {
                "task_id": call_id,
                "status": status,
                "result": self.kind if status == "SUCCESS" else failure,
                "traceback": None,
                "children": [],
                "date_done": datetime.now(UTC).isoformat(),
                "outcome": base64.b64encode(self.parcel.head).decode(),
            }
        )


def head_in(celery_result: bytes) -> bytes:
    return base64.b64decode(from_json(celery_result)["outcome"])


def kind_of(error: BaseException | None) -> Kind:
    match error:
        case None:
            return "value"
        case GraphInterrupt():
            return "interrupt"
        case ParentCommand():
            return "parent command"
        case GraphBubbleUp():
            return "drained"
        case asyncio.CancelledError():
            return "cancelled"
    return "error"
