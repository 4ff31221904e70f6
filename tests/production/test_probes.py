import socket

import psutil
import pytest

from amaze import RemoteNodeTimeout
from tests.faults.journal import PATIENCE
from tests.operating.console import WORKER
from tests.production.probing import Probes


def test_ready_follows_the_broker_and_the_slots_while_live_follows_neither(cluster, console, rig):
    probes = Probes()
    cluster.stop_broker()
    worker = console.celery(*WORKER, "-c", 1, AMAZE_HEALTH_PORT=str(probes.port))
    probes.wait_for("starting")
    cluster.start_broker()
    probes.wait_for("ready")
    assert probes.get("/other")[0] == 404
    sockets = psutil.Process(worker.pid).net_connections()
    assert [each.laddr for each in sockets if each.status == "LISTEN"] == [
        ("127.0.0.1", probes.port)
    ]

    cluster.stop_broker()
    probes.wait_for("not connected to the broker")
    cluster.start_broker()
    probes.wait_for("ready")

    with pytest.raises(RemoteNodeTimeout):
        rig.start("gated_sync", timeout=0.2).result()
    probes.wait_for("every slot holds a stuck handler")
    rig.journal.open("call")
    probes.wait_for("ready")

    rig.start("blocks_loop", name="blocker", job={"seconds": PATIENCE * 2}, timeout=PATIENCE)
    rig.journal.wait_for("start", "blocker")
    probes.wait_for("a handler blocks the event loop")
    with socket.create_connection(("127.0.0.1", probes.port)):  # A prober that never asks.
        assert probes.get("/live") == (200, "live")
    assert "GET" not in worker.log


def test_port_that_is_taken_or_malformed_stops_the_worker_with_one_line(console):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        place = f"127.0.0.1:{taken.getsockname()[1]}"
        busy, wrong = (console.celery(*WORKER, "--health-port", each) for each in (place, "70000"))

        assert (busy.wait(PATIENCE), wrong.wait(PATIENCE)) == (1, 1)
    assert busy.log.startswith(f"Error: Could not listen for probes at {place}")
    assert wrong.log.startswith("Error: The health port is '70000'")
