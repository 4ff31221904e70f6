"""Calls that pass from a process of one version to a process of the other."""

import functools
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from amaze import admin
from tests.compatibility import nodes, signals
from tests.compatibility.crashes import crash, resume_saved
from tests.compatibility.scenarios import invoke
from tests.compatibility.signals import until
from tests.compatibility.versions import PATIENCE, TODAY


def status_of(queue):
    return next((node for node in admin.nodes() if node.queue == queue), None)


def fan_out(handler, names):
    graph = nodes.chain("on_both", handler).compile()
    results = graph.batch([{"value": name} for name in names], {"max_concurrency": len(names)})
    return [result["value"] for result in results]


def test_workers_of_both_versions_share_one_queue(pair, name):
    driving, serving = pair
    workers = {driving.worker.name, serving.worker.name}
    assert {worker.name for worker in status_of("on_both.gated").workers} == workers

    # One worker has four slots, so eight calls can only start on both.
    run = driving.driver.start(fan_out, nodes.gated, [name] * 8)
    for _ in range(8):
        signals.receive(f"{name} started")
    for _ in range(8):
        signals.send(f"{name} go 1")

    assert {call["worker"] for call in run.result(PATIENCE)} == workers


def test_concurrency_limit_holds_across_versions(pair, name):
    holder, waiter = pair
    queue = "on_both.one_at_a_time"
    first = holder.driver.start(fan_out, nodes.one_at_a_time, [name])
    signals.receive(f"{name} started")
    # Idle workers take turns at the queue, so both versions meet the limit.
    rest = waiter.driver.start(fan_out, nodes.one_at_a_time, [name] * 3)

    for waiting in (3, 2, 1):
        until(lambda waiting=waiting: held(queue) == waiting == status_of(queue).depth)
        signals.send(f"{name} go 1")
        signals.receive(f"{name} started")
    signals.send(f"{name} go 1")

    assert len(first.result(PATIENCE) + rest.result(PATIENCE)) == 4


def test_released_worker_lets_a_builds_held_call_in_and_does_not_take_it(
    released, cluster, name, monkeypatch
):
    queue = f"{released.graph_id}.one_at_a_time"
    call = functools.partial(invoke, released.graph_id, nodes.one_at_a_time, name)
    first = released.driver.start(call)
    signals.receive(f"{name} started")
    monkeypatch.setenv("AMAZE_BUILD", "next")
    worker = TODAY.start_worker(cluster, [queue])
    second = ThreadPoolExecutor(1).submit(call)
    until(lambda: held(queue) == 1)
    # With the build's worker frozen, only the released one can let the call in.
    worker.send_signal(signal.SIGSTOP)

    signals.send(f"{name} go 1")
    first.result(PATIENCE)
    until(lambda: held(queue) == 0)
    worker.send_signal(signal.SIGCONT)

    assert signals.receive(f"{name} started")["worker"] == worker.name
    signals.send(f"{name} go 1")
    second.result(PATIENCE)


def held(queue):
    with admin.records() as records:
        runs, _ = records.runs.page(100, status="running", graph=queue.partition(".")[0])
        events = [event for run in runs for event in records.runs.events(run.run_id)]
        calls = records.runs.whereabouts([e["call_id"] for e in events if e.get("queue") == queue])
    return sum(call.state == "held" for call in calls.values())


@pytest.mark.parametrize("surviving", ["released", "today"])
@pytest.mark.parametrize("dying", ["released", "today"])
def test_calls_of_both_drivers_are_taken_over(cluster, sides, name, dying, surviving):
    queues = nodes.queues("on_spare", nodes.gated)
    doomed = sides[dying].version.start_worker(cluster, queues)
    runs = [side.driver.start(invoke, "on_spare", nodes.gated, name) for side in sides.values()]
    firsts = [signals.receive(f"{name} started") for _ in runs]

    successor = sides[surviving].version.start_worker(cluster, queues)
    doomed.kill()
    for _ in runs:
        signals.send(f"{name} go 2")

    seconds = [run.result(PATIENCE) for run in runs]
    assert {(call["attempt"], call["worker"]) for call in seconds} == {(2, successor.name)}
    assert {call["idempotency_key"] for call in seconds} == {
        call["idempotency_key"] for call in firsts
    }


@pytest.mark.parametrize("serving", ["released", "today"])
def test_driver_adopts_the_running_call_of_the_other_version(
    cluster, sides, pair, serving, name, tmp_path
):
    (adopting, dying), on, path = pair, sides[serving].graph_id, tmp_path / "threads"
    crash(dying.version, cluster, on, path, name, once="running")
    started = signals.receive(f"{name} started")
    # A handler that ran anew would wait for a second signal.
    signals.send(f"{name} go 1")

    assert adopting.driver.run(resume_saved, on, path, name) == (started, [started])
