import pytest

from tests.acceptance.command import wait_for
from tests.observing import targets
from tests.observing.nodes import MODULE, SECRET

NODES = ("chatting", "nested_model", "decorating")
either_worker = pytest.mark.parametrize("worker", ["bare", "keyed"])


@pytest.fixture(scope="module")
def traces(cluster, drive, langsmith):
    """The driver has LangSmith's variables. The worker `keyed` has them too, and `bare` has not."""
    for name, env in {"bare": {}, "keyed": langsmith.env("worker")}.items():
        queues = [*(f"{name}.{node}" for node in NODES), *(targets.QUEUES if env else ())]
        cluster.start_worker(MODULE, targets.MODULE, queues=queues, env=env)
    traces, warnings = drive("smith", "bare", "keyed", **langsmith.env("driver"))
    assert not warnings
    # The worker sends its runs in order, and these are its last.
    wait_for(lambda: len(langsmith.trace(traces["keyed decorating"])) >= 4, timeout=20)
    return traces


@either_worker
@pytest.mark.parametrize("node", ["chatting", "nested_model"])
def test_remote_node_has_the_tree_of_a_local_one(traces, langsmith, worker, node):
    expected = langsmith.paths(traces[f"local {node}"])
    assert any(path.startswith(f"LangGraph > {node} >") and "> model" in path for path in expected)
    assert langsmith.paths(traces[f"{worker} {node}"]) == expected


def test_calls_of_each_kind_have_the_tree_of_local_ones(traces, langsmith):
    expected = langsmith.paths(traces["local kinds"])
    assert "LangGraph > node > Model" in expected
    assert langsmith.paths(traces["remote kinds"]) == expected


def test_each_run_is_sent_once_to_the_drivers_trace_and_project(traces, langsmith):
    by_id = {run.id: run for run in langsmith.items}
    assert len(by_id) == len(langsmith.items)
    for run in langsmith.items:
        assert run.trace in traces.values()
        assert run.project == "project of driver"
        assert run.order.rpartition(".")[0] == (by_id[run.parent].order if run.parent else "")


def test_worker_with_the_variables_reports_traceable_functions(traces, langsmith):
    deepest = langsmith.paths(traces["keyed decorating"])[-1]
    assert deepest == "LangGraph > decorating > decorated > model in decorated"


def test_worker_without_them_still_has_the_model_call_under_the_node(traces, langsmith):
    deepest = langsmith.paths(traces["bare decorating"])[-1]
    assert deepest == "LangGraph > decorating > model in decorated"


@either_worker
def test_drivers_masks_hold_for_a_workers_runs(traces, langsmith, worker):
    assert langsmith.paths(traces[f"{worker} masked"]) == langsmith.paths(
        traces["local nested_model"]
    )
    assert SECRET.encode() not in langsmith.raw


def test_driver_reports_for_the_worker_when_an_inline_callback_may_edit(traces, langsmith):
    guarded, by_driver = traces["keyed guarded"], traces["bare decorating"]
    assert langsmith.paths(guarded) == langsmith.paths(by_driver)


@either_worker
def test_run_with_tracing_disabled_sends_nothing(traces, langsmith, worker):
    assert not langsmith.trace(traces[f"{worker} disabled"])
