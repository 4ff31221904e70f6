"""What the run log says of an error."""

import hashlib
import re
import traceback
from typing import Any

from langgraph.errors import NodeTimeoutError

from amaze.errors import AmazeGraphError, InvalidStatePatch, RemoteNodeInvokeError
from amaze.protocol.codec.exceptions import text_of, without_credentials
from amaze.protocol.codec.preview import clipped


def kind_of(error: BaseException) -> str:
    if isinstance(error, NodeTimeoutError):
        return "timeout"
    by_handler = isinstance(error, RemoteNodeInvokeError | InvalidStatePatch)
    return "proxy_block" if isinstance(error, AmazeGraphError) and not by_handler else "node_error"


def summary(error: BaseException) -> dict[str, Any]:
    text = without_credentials(f"{type(error).__name__}: {text_of(error)}", error)
    return {"error": clipped(text.removesuffix(": "), 2000), "error_kind": kind_of(error)}


def details(error: BaseException) -> dict[str, Any]:
    # A remote error's own traceback shows only the proxy. The worker's is among its notes.
    notes = [note for note in getattr(error, "__notes__", ()) if "On the worker" in str(note)]
    text = "".join(notes or traceback.format_exception(error)).strip()
    return summary(error) | {
        "error_type": type(error).__name__,
        "traceback": clipped(without_credentials(text, error), 16_000),
    }


def cause_of(graph_id: str, event: dict[str, Any]) -> str:
    """Failures of one node with one type, raised in one place, have one cause."""
    place = re.findall(r'File ".*", line \d+, in .*', event["traceback"])[-1:]
    parts = [graph_id, event.get("node_name"), event["error_type"], place]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
