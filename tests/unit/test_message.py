import asyncio
import base64
import json

import pytest
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command

from amaze.errors import ConfigurationError
from amaze.protocol import message
from amaze.protocol.message import ForeignMessage
from amaze.protocol.outcome import Outcome

ENVELOPE = json.loads(message.build("call", "g.n", 1, 3))
CANVAS = json.loads(base64.b64decode(ENVELOPE["body"]))[2]


def entry(**changes):
    return json.dumps(ENVELOPE | changes).encode()


def with_body(body):
    return entry(body=base64.b64encode(json.dumps(body).encode()).decode())


def test_our_own_entry_is_accepted():
    body = [[], {"wire": 1, "attempt": 1}, CANVAS]
    assert message.parse(entry(), "g.n") == ENVELOPE | {"body": body}


@pytest.mark.parametrize(
    "garbage",
    [b"", b"\xff", b"[1]", b"null", b"{}", b"[" * 5000, entry(headers={"task": "g.n", "id": 1})],
    ids=lambda garbage: repr(garbage[:8]),
)
def test_garbage_is_no_call(garbage):
    with pytest.raises(ForeignMessage, match=r"on g\.n is not an AmazeGraph call"):
        message.parse(garbage, "g.n")


@pytest.mark.parametrize(
    "damaged",
    [
        with_body([1]),
        with_body([[1], {"wire": 1, "attempt": 1}, CANVAS]),
        with_body([[], {"wire": 1, "attempt": "1"}, CANVAS]),
        with_body([[], {"wire": 1, "attempt": 1}, CANVAS | {"chain": ["other"]}]),
        entry(body="!"),
        entry(properties=None),
        entry(headers={"id": "call", "task": "other"}),
        entry(**{"content-type": "application/x-python-serialize"}),
    ],
    ids=range(8),
)
def test_damaged_entry_names_its_call(damaged):
    with pytest.raises(ForeignMessage) as caught:
        message.parse(damaged, "g.n")
    assert caught.value.call_id == "call"


def test_entry_of_another_version_names_both_versions():
    with pytest.raises(ForeignMessage, match=r"version 99.*version 1\b"):
        message.parse(with_body([[], {"wire": 99}, {}]), "g.n")


@pytest.mark.parametrize("priority", ["urgent", 1, None, []])
def test_unknown_priority_is_refused(priority):
    with pytest.raises(ConfigurationError, match='"high", "normal" or "low"'):
        message.priority_step(priority)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (None, "SUCCESS"),
        (GraphInterrupt(), "SUCCESS"),
        (ParentCommand(Command()), "SUCCESS"),
        (ValueError(), "FAILURE"),
        (asyncio.CancelledError(), "REVOKED"),
    ],
)
def test_celery_sees_how_a_call_ended_but_no_state(error, status):
    result = Outcome("private", error).pack(to="driver").celery_result("call")
    assert json.loads(result)["status"] == status
    assert b"private" not in result
