"""The released driver with today's worker, and today's driver with the released worker."""

import pytest

from tests.compatibility import nodes, scenarios, versions
from tests.compatibility.scenarios import invoke


def test_each_process_imports_its_own_version(pair):
    driving, serving = pair
    here = driving.driver.run(invoke, None, nodes.locate_amaze)
    there = driving.driver.run(invoke, serving.graph_id, nodes.locate_amaze)
    assert (here, there) == (str(driving.version.root), str(serving.version.root))
    assert here != there


def test_history_without_the_release_names_the_fix(monkeypatch, tmp_path):
    monkeypatch.setattr(versions, "RELEASE", "1" * 40)
    with pytest.raises(RuntimeError, match="git fetch --unshallow"):
        versions.install_release(tmp_path)


@pytest.mark.parametrize("scenario", scenarios.AS_IN_LANGGRAPH, ids=lambda each: each.__name__)
def test_mixed_versions_behave_as_plain_langgraph(pair, scenario):
    driving, serving = pair
    assert driving.driver.run(scenario, serving.graph_id) == driving.driver.run(scenario, None)


def test_workers_refusals_arrive_as_the_drivers_own_errors(pair):
    driving, serving = pair
    errors = driving.driver.run(scenarios.bad_values, serving.graph_id)
    assert errors == ["InvalidStatePatch", "UnserializableValue", "UnserializableValue"]


def test_current_call_crosses_both_ways_in_the_state(pair):
    driving, serving = pair
    received, returned = driving.driver.run(scenarios.call_info_in_state, serving.graph_id)
    assert received.items() >= {"attempt": 1, "worker": serving.worker.name}.items()
    assert returned["idempotency_key"] == received["idempotency_key"]


def test_handler_drives_a_call_to_a_worker_of_the_other_version(pair):
    driving, serving = pair
    found = driving.driver.run(invoke, serving.graph_id, nodes.delegate, driving.graph_id)
    assert found == str(driving.version.root)


def test_cached_node_runs_once_for_each_input(pair, name):
    driving, serving = pair
    first, other, again = (
        driving.driver.run(invoke, serving.graph_id, nodes.draw_cached, [name, word])
        for word in "aba"
    )
    assert first == again != other
