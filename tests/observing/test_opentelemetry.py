import pytest

from amaze import start_run
from tests.acceptance.command import wait_for
from tests.observing import durable, targets
from tests.observing.nodes import MODULE, SECRET

NODES = ("spanning", "nested", "failing", "asking", "cached", "echo")


def call_of(graph_id, node):
    """The paths from a run down to the span in which a worker runs `node`."""
    labels = ["amazegraph.run", f"node {node}", "amazegraph.invoke_remote"]
    labels += [f"apply_async/{graph_id}.{node}", f"run/{graph_id}.{node}"]
    return [" > ".join(labels[:length]) for length in range(1, len(labels) + 1)]


def trace_of(otlp, run_id, size):
    """The id of the run's trace, once `size` spans of it have arrived."""
    roots = wait_for(lambda: [s for s in otlp.items if s.attributes.get("amaze.run_id") == run_id])
    wait_for(lambda: len(otlp.trace(roots[0].trace)) >= size, timeout=20)
    return roots[0].trace


def span_of(otlp, trace, label):
    (span,) = (span for span in otlp.trace(trace) if span.label == label)
    return span


@pytest.fixture(scope="module")
def worker(cluster, otlp):
    queues = [*(f"g.{node}" for node in NODES), *targets.QUEUES, "g"]
    modules = MODULE, targets.MODULE, durable.MODULE
    return cluster.start_worker(*modules, queues=queues, env=otlp.env, cwd=cluster.directory)


@pytest.fixture(scope="module")
def driven(worker, drive, otlp):
    return drive("spans", "g", **otlp.env)


@pytest.mark.parametrize("run_id", ["g-sync", "g-async", "g-read"])
def test_one_trace_covers_run_nodes_celery_and_the_handlers_own_spans(driven, otlp, run_id):
    call = call_of("g", "spanning")
    local = ["amazegraph.run > node here", "amazegraph.run > node here > own"]
    assert otlp.paths(trace_of(otlp, run_id, 8)) == sorted([*call, f"{call[-1]} > own", *local])


def test_tracing_warns_of_nothing_and_leaks_no_span_to_a_streams_reader(driven, worker):
    assert driven == ({"leaked": False}, "")
    assert "WARNING" not in worker.log and "ERROR" not in worker.log


def test_call_span_names_its_graph_node_run_and_trace(driven, otlp, worker):
    trace = trace_of(otlp, "g-sync", 8)
    span = span_of(otlp, trace, "amazegraph.invoke_remote")
    expected = {
        "amaze.graph_id": "g",
        "amaze.node_name": "spanning",
        "amaze.run_id": "g-sync",
        "amaze.trace_id": trace,
        "amaze.cache_hit": False,
        "amaze.worker": worker.name,
    }
    assert span.attributes.items() >= expected.items()
    assert span.service == "amazegraph-driver"
    assert span_of(otlp, trace, "run/g.spanning").service == "amazegraph-worker"


def test_durable_run_has_a_trace_under_its_own_id(cluster, worker, otlp):
    run = start_run("g", {"text": SECRET}, broker_url=cluster.url)
    run.result(60)
    paths = otlp.paths(trace_of(otlp, run.id, 6))
    assert paths == ["run/g", *(f"run/g > {path}" for path in call_of("g", "echo"))]


def test_cache_hit_is_a_call_span_with_nothing_below(driven, otlp):
    trace = trace_of(otlp, "g-hit", 3)
    assert otlp.paths(trace) == call_of("g", "cached")[:3]
    assert span_of(otlp, trace, "amazegraph.invoke_remote").attributes["amaze.cache_hit"] is True


def test_nodes_of_a_graph_on_the_worker_have_spans(driven, otlp):
    call = call_of("g", "nested")
    inner = [f"{call[-1]} > node inner", f"{call[-1]} > node inner > own"]
    assert otlp.paths(trace_of(otlp, "g-nested", 7)) == call + inner


@pytest.mark.parametrize("queue", targets.QUEUES)
def test_call_of_each_kind_is_in_the_trace_of_its_recorded_run(driven, otlp, queue):
    call = f"amazegraph.invoke_remote > apply_async/{queue} > run/{queue}"

    def paths():
        return [path for path in otlp.paths(trace_of(otlp, "kinds", 1)) if path.endswith(call)]

    (path,) = wait_for(paths, timeout=20)
    assert path.startswith("amazegraph.run > node node >")


def test_call_outside_any_run_has_a_trace_of_its_own(driven, otlp):
    queue = targets.QUEUES[0]
    call = f"amazegraph.invoke_remote > apply_async/{queue} > run/{queue}"

    assert wait_for(lambda: [span for span in otlp.items if call in otlp.paths(span.trace)], 20)


def test_failure_marks_its_spans_with_the_type_and_no_state(driven, otlp):
    spans = otlp.trace(trace_of(otlp, "g-failing", 5))
    assert [span.label for span in spans if not span.failed] == ["apply_async/g.failing"]
    assert {span.attributes["error.type"] for span in spans if span.failed} == {"ValueError"}
    assert SECRET.encode() not in otlp.raw


def test_interrupt_is_no_failure(driven, otlp):
    trace = trace_of(otlp, "g-asking", 5)
    assert not any(span.failed for span in otlp.trace(trace))
    assert span_of(otlp, trace, "node asking").attributes["amaze.status"] == "interrupted"


def test_applications_own_provider_gets_the_spans(worker, drive, otlp):
    seen, warnings = drive("own_provider", "g", **otlp.env)
    assert seen["names"] == [
        "apply_async/g.echo",
        "amazegraph.invoke_remote",
        "amazegraph.node",
        "amazegraph.run",
        "request",
    ]
    assert wait_for(lambda: otlp.paths(seen["trace"])) == ["? > run/g.echo"]
    assert not warnings


@pytest.mark.slow
def test_prefork_worker_joins_the_trace_without_a_run_log(cluster, drive, otlp):
    cluster.start_worker(MODULE, queues="fork.echo", pool="prefork", concurrency=1, env=otlp.env)
    drive("once", "fork", "echo", AMAZE_RUN_LOG="off", **otlp.env)
    assert otlp.paths(trace_of(otlp, "fork-once", 5)) == call_of("fork", "echo")


@pytest.mark.slow
def test_endpoint_without_the_extra_gives_one_warning(worker, drive, otlp):
    _, warnings = drive("without_extra", "g", **otlp.env)
    (line,) = warnings.splitlines()
    assert "tracing is off" in line and "otel extra" in line


def test_tracing_that_is_off_imports_nothing(cluster, drive):
    cluster.start_worker(MODULE, queues="plain.imports")
    assert drive("imports", "plain") == ([], "")
