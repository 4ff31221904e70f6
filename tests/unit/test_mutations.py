import dataclasses

import numpy
import pytest
from langgraph.types import Command

from amaze.protocol.job import Job
from amaze.protocol.outcome import Outcome
from amaze.worker.middleware import mutations
from amaze.worker.middleware.mutations import MutationCheck
from tests.unit.specimens import Box, Note


def reported(handler, check=None):
    state = {"items": [1], "notes": [Box(Note())], "vector": numpy.zeros(2)}
    check = check or MutationCheck(handler)
    with check.around(Job(state), {}):
        outcome = Outcome(handler(state))
    return list(check.on_outcome(outcome).mutated)


def append(state):
    state["items"].append(2)


@pytest.mark.parametrize(
    ("handler", "path"),
    [
        (append, 'state["items"]'),
        (lambda state: state["vector"].fill(1), 'state["vector"]'),
        (lambda state: setattr(state["notes"][0].content, "body", 1), 'state["notes"][0].content'),
    ],
)
def test_change_in_place_is_reported_by_its_path(handler, path):
    assert reported(handler) == [path]


@pytest.mark.parametrize(
    "handler",
    [
        lambda state: {"notes": []},
        lambda state: state.update(scratch=1),
        lambda state: append(state) or state,
        lambda state: append(state) or Command(update=[("items", state["items"])]),
        lambda state: append(state) or [Command(update={"items": state["items"]})],
        lambda state: append(state) or dataclasses.make_dataclass("S", ["items"])(state["items"]),
    ],
)
def test_change_that_is_returned_or_that_langgraph_loses_too_is_not_reported(handler):
    assert reported(handler) == []


def test_warm_call_looks_at_nothing_and_still_tells_a_new_driver(monkeypatch):
    check = MutationCheck(append)
    for _ in range(10):
        reported(append, check)
    looked_at = []
    monkeypatch.setattr(mutations, "Snapshot", lambda *arguments: looked_at.append(arguments))
    assert (reported(append, check), looked_at) == (['state["items"]'], [])
