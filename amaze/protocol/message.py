"""The Celery (protocol 2) message of a call, in the envelope that kombu keeps in Redis.

It holds no state: the job waits in the call record, and the claim returns it.
"""

import base64
import os
import socket
import sys
from typing import Any

from pydantic_core import from_json, to_json

from amaze.errors import ConfigurationError
from amaze.protocol.codec import VERSION, version_mismatch

PRIORITIES = {"high": 0, "normal": 3, "low": 6}
"""Each priority's step among `keys.PRIORITY_STEPS`."""

DEATHS = "amaze_deaths"
"""The header that says how many workers have died under the call."""

_NO_CANVAS = {"callbacks": None, "errbacks": None, "chain": None, "chord": None}
_HOST = socket.gethostname()


class ForeignMessage(Exception):
    """A queue entry is not a call that this worker can run."""

    def __init__(self, reason: str, call_id: str = "") -> None:
        super().__init__(reason)
        self.call_id = call_id


def priority_step(priority: object) -> int:
    if not isinstance(priority, str) or priority not in PRIORITIES:
        raise ConfigurationError(f'The priority {priority!r} is not "high", "normal" or "low".')
    return PRIORITIES[priority]


def build(call_id: str, queue: str, attempt: int, priority: int, deaths: int = 0) -> bytes:
    """Build the message, and show it to the receivers of Celery's publish signals."""
    body = ((), {"wire": VERSION, "attempt": attempt}, _NO_CANVAS)
    headers = {
        "lang": "py",
        "task": queue,
        "id": call_id,
        "root_id": call_id,
        "retries": attempt - 1,
        "argsrepr": "()",
        "kwargsrepr": "{}",
        "origin": f"{os.getpid()}@{_HOST}",
    }
    if attempt > 1:
        headers[DEATHS] = deaths
    properties = {
        "correlation_id": call_id,
        "priority": priority,
        "delivery_mode": 2,
        "delivery_tag": f"{call_id}:{attempt}",
        "delivery_info": {"exchange": "", "routing_key": queue},
        "body_encoding": "base64",
    }
    # Nobody can have connected a receiver without importing the module.
    if signals := sys.modules.get("celery.signals"):
        about = {"body": body, "headers": headers, "exchange": "", "routing_key": queue}
        signals.before_task_publish.send(
            queue, properties=properties, declare=[], retry_policy=None, **about
        )
        signals.after_task_publish.send(queue, **about)
    return to_json(
        {
            "body": base64.b64encode(to_json(body)).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers,
            "properties": properties,
        }
    )


def for_attempt(entry: bytes, attempt: int, deaths: int) -> bytes:
    """An earlier attempt's message, with the headers that its first publisher's signals added."""
    envelope = from_json(entry)
    body = ((), {"wire": VERSION, "attempt": attempt}, _NO_CANVAS)
    envelope["body"] = base64.b64encode(to_json(body)).decode()
    envelope["headers"] |= {"retries": attempt - 1, DEATHS: deaths}
    envelope["properties"]["delivery_tag"] = f"{envelope['headers']['id']}:{attempt}"
    return to_json(envelope)


def parse(entry: bytes, queue: str) -> dict[str, Any]:
    """A queue entry's envelope, its body decoded, after checking that Celery can handle it."""
    call_id = ""
    try:
        envelope: dict[str, Any] = from_json(entry)
        call_id = str(envelope["headers"]["id"])
        args, kwargs, canvas = envelope["body"] = from_json(base64.b64decode(envelope["body"]))
        if kwargs["wire"] != VERSION:
            raise ForeignMessage(version_mismatch(kwargs["wire"]), call_id)
        if (
            envelope["headers"]["task"] == queue
            and envelope["headers"]["id"] == call_id
            and envelope["content-type"] == "application/json"
            and envelope["content-encoding"] == "utf-8"
            and envelope["properties"]["body_encoding"] == "base64"
            and (args, canvas) == ([], _NO_CANVAS)
            and type(kwargs["attempt"]) is int
            and type(envelope["headers"].get(DEATHS, 0)) is int
            and not envelope["headers"].get("eta")
        ):
            return envelope
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    raise ForeignMessage(
        f"An entry on {queue} is not an AmazeGraph call. Check what else writes to that list.",
        call_id,
    )
