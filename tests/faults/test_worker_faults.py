import os
from typing import TypedDict

import pytest

from amaze import AmazeGraph, remote_node
from amaze.testing import StartupError
from amaze.worker.middleware.logs import LogLabels
from tests.faults.rig import Run


class State(TypedDict, total=False):
    done: bool


@remote_node(graph_id="faulty")
def never(state):
    return {"done": True}


if os.environ.get("NODES_BREAK_MIDDLEWARE"):
    LogLabels.around = lambda *arguments: 1 / 0


def test_malformed_setting_stops_the_worker_at_its_start(rig):
    with pytest.raises(StartupError, match="AMAZE_MAX_PAYLOAD_MB"):
        rig.worker(env={"AMAZE_MAX_PAYLOAD_MB": "256MB"})


def test_error_around_the_handler_fails_the_call_instead_of_repeating_it(rig):
    env = {"NODES_BREAK_MIDDLEWARE": "1"}
    rig.cluster.start_worker("tests.faults.test_worker_faults", env=env)
    builder = AmazeGraph(State, graph_id="faulty", broker_url=rig.cluster.url)
    graph = builder.remote_node("never").set_entry_point("never").compile()
    with pytest.raises(ZeroDivisionError):
        Run(lambda: graph.invoke({})).result()
