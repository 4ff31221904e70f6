import asyncio
import contextlib
import random
import signal

import pytest
from celery import Celery

from amaze import AmazeGraphError, RemoteNodeTimeout
from tests.faults.journal import until


def occupy(rig, slots=4):
    runs = [rig.start("gated", f"filler-{number}") for number in range(slots)]
    for number in range(slots):
        rig.journal.wait_for("start", f"filler-{number}")
    return runs


def revoke(rig, call_id, **options):
    with Celery(broker=rig.cluster.url, set_as_current=False) as app:
        assert app.control.revoke(call_id, reply=True, limit=1, timeout=60, **options)


async def test_cancelling_a_run_cancels_its_async_handler(served):
    run = asyncio.create_task(served.graph("gated").ainvoke(served.journal.job()))
    await asyncio.to_thread(served.journal.wait_for, "start")

    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run

    served.journal.wait_for("cancelled")


async def test_leaving_a_stream_early_cancels_its_handler(served):
    stream = served.graph("signs").astream(served.journal.job(), stream_mode="custom")
    async with contextlib.aclosing(stream):
        await anext(stream)

    await asyncio.to_thread(served.journal.wait_for, "cancelled")


async def test_queued_call_that_is_cancelled_never_starts(served):
    fillers = await asyncio.to_thread(occupy, served)
    run = asyncio.create_task(served.graph("quick").ainvoke(served.journal.job()))
    await asyncio.to_thread(until, lambda: served.waiting("quick"))

    run.cancel()
    await asyncio.wait([run])
    served.journal.open()

    assert all(filler.result() for filler in fillers)
    assert served.start("quick", "later").result()
    assert not served.journal.entries("start", "call")


@pytest.mark.parametrize("flags", [(), ("--async",)], ids=["invoke", "ainvoke"])
def test_ctrl_c_cancels_the_handler(served, flags):
    driver = served.driver("gated", *flags)
    served.journal.wait_for("start")

    driver.send_signal(signal.SIGINT)
    driver.wait(60)

    assert "KeyboardInterrupt" in driver.log
    assert not served.calls()
    served.journal.wait_for("cancelled")


def test_timeout_cancels_an_async_handler(served):
    with pytest.raises(RemoteNodeTimeout):
        served.start("gated", timeout=1).result()

    served.journal.wait_for("cancelled")


def test_sync_handler_times_out_but_keeps_its_slot_until_it_returns(served):
    occupy(served, 3)
    with pytest.raises(RemoteNodeTimeout):
        served.start("gated_sync", "slow", timeout=1).result()

    # Its own timeout would pass while it waits, if waiting counted.
    following = served.start("quick", "next", timeout=2)
    with pytest.raises(TimeoutError):
        following.result(timeout=2.5)
    served.journal.open("slow")

    assert following.result()
    assert served.journal.names("end") == ["slow", "next"]


def test_revoking_a_queued_call_through_celery_ends_it_at_once(served):
    occupy(served)
    run = served.start("quick")
    (call_id,) = until(lambda: served.calls("queued"))

    revoke(served, call_id)

    with pytest.raises(AmazeGraphError, match="was revoked"):
        run.result()
    assert not served.waiting("quick")


def test_revoking_stops_a_running_call_only_with_terminate(served):
    spared = served.start("gated", "spared")
    served.journal.wait_for("start")
    (spared_id,) = served.calls()
    doomed = served.start("gated", "doomed")
    served.journal.wait_for("start", "doomed")
    (doomed_id,) = set(served.calls()) - {spared_id}

    revoke(served, spared_id)
    revoke(served, doomed_id, terminate=True)

    with pytest.raises(AmazeGraphError, match="was revoked"):
        doomed.result()
    served.journal.wait_for("cancelled", "doomed")
    served.journal.open()
    assert spared.result()
    assert served.journal.names("start") == ["spared", "doomed"]


def test_terminating_a_call_on_a_prefork_worker_is_no_takeover(rig):
    rig.worker(pool="prefork", concurrency=1)
    run = rig.start("gated_sync")
    rig.journal.wait_for("start")

    revoke(rig, *rig.calls(), terminate=True)

    with pytest.raises(AmazeGraphError, match="was revoked"):
        run.result()
    assert rig.start("quick", "later").result()
    assert rig.journal.names("start") == ["call", "later"]


def test_revoking_an_id_that_is_not_utf_8_leaves_each_run_its_own_result(served):
    revoke(served, "caf\udce9")

    runs = {number: served.start("echo", job={"cargo": number}) for number in range(6)}

    assert {n: run.result()["cargo"] for n, run in runs.items()} == {n: [n] for n in runs}


async def test_cancelled_calls_leave_a_long_queue_in_any_order(rig):
    graph = rig.graph("quick")
    runs = [asyncio.create_task(graph.ainvoke(rig.journal.job())) for _ in range(700)]
    await asyncio.to_thread(until, lambda: rig.waiting("quick") == len(runs))

    random.Random(1).shuffle(runs)
    for run in runs:
        run.cancel()
    await asyncio.wait(runs)

    until(lambda: not rig.waiting("quick"))
