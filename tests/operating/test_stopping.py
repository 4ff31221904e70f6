"""A worker waits for its broker, and stops when it is told to."""

import signal

import psutil
import pytest

from amaze import RemoteNodeTimeout
from amaze.local.cluster import Cluster
from tests.faults.journal import until
from tests.operating.console import POOLS, WORKER


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster


def test_worker_waits_for_a_broker_that_is_down_unless_it_is_stopped(cluster, console, rig):
    cluster.stop_broker()
    patient, stopped = console.celery(*WORKER), console.celery(*WORKER)
    until(lambda: all("Waiting for the broker" in each.log for each in (patient, stopped)))

    assert stopped.stop() == 0
    cluster.start_broker()

    assert rig.start("quick").result()["pids"] == [patient.pid]
    assert patient.log.count("start one with `amaze broker`") == 1


@pytest.mark.parametrize("pool", ["asyncio", "prefork"])
def test_ctrl_c_finishes_the_calls_and_exits_with_0(console, rig, pool):
    worker = console.worker("-c", 1, pool=pool)
    run = rig.start("gated_sync")
    rig.journal.wait_for("start")

    for process in (psutil.Process(worker.pid), *psutil.Process(worker.pid).children()):
        process.send_signal(signal.SIGINT)
    until(lambda: not console.status(worker))
    rig.journal.open()

    assert run.result()
    assert worker.wait(60) == 0


@pytest.mark.parametrize("pool", ["asyncio", "prefork"])
def test_busy_worker_that_is_stopped_with_its_broker_exits(cluster, console, rig, pool):
    worker = console.worker("-c", 1, pool=pool, AMAZE_BROKER_TIMEOUT="2")
    run = rig.start("gated")
    rig.journal.wait_for("start")

    worker.send_signal(signal.SIGTERM)
    cluster.stop_broker()
    rig.journal.open()

    assert worker.wait(60) == 0
    assert "Stopping without the broker" in worker.log
    assert not run.done()


@pytest.mark.parametrize("pool", POOLS)
def test_cold_shutdown_does_not_wait_for_a_sync_handler(console, rig, pool, tmp_path):
    worker = console.worker("-c", 1, f"--pidfile={tmp_path}/pid", pool=pool)
    run = rig.start("gated_sync", worker_wait=0.5)
    rig.journal.wait_for("start")

    worker.send_signal(signal.SIGQUIT)

    assert worker.wait(60) == 0
    assert "Traceback" not in worker.log
    assert not (tmp_path / "pid").exists()
    with pytest.raises(Exception, match="no worker has served"):
        run.result()


def test_stuck_handler_shows_in_status_and_does_not_hold_up_a_warm_shutdown(console, rig):
    worker = console.worker("-c", 2)
    healthy = rig.start("gated_sync", "healthy")
    with pytest.raises(RemoteNodeTimeout):
        rig.start("gated_sync", "hung", timeout=0.5).result()
    until(lambda: console.status(worker).stuck)

    status = console.run("amaze", "status")
    assert status.wait(60) == 0 and "(asyncio, 2 at once, 1 stuck)" in status.log
    assert "A handler of faults.gated_sync is stuck" in worker.log

    worker.send_signal(signal.SIGTERM)
    until(lambda: not console.status(worker))
    rig.journal.open("healthy")
    assert healthy.result()
    assert worker.wait(60) == 0
