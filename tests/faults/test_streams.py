"""A stream has a window, so a driver that does not read it fills neither Redis nor the worker."""

import signal

import pytest

from amaze.worker import window
from tests.faults.journal import until
from tests.faults.nodes import FLOOD


def frozen_before_the_flood(rig, node, flag, count=1):
    driver = rig.driver(node, flag)
    rig.journal.wait_for("start", count=count)
    driver.send_signal(signal.SIGSTOP)
    rig.journal.open()
    rig.journal.wait_for("flooding", count=count)
    rig.journal.close()
    return driver


@pytest.mark.parametrize("node", ["floods", "floods_sync", "floods_from_tasks"])
def test_stream_waits_for_a_frozen_driver_which_then_gets_it_whole(served, node):
    driver = frozen_before_the_flood(served, node, "--saved")

    for number in range(5):
        assert served.start("quick", f"other-{number}").result()
    assert sum(served.inboxes().values()) < 2 * window.SIZE
    assert not served.journal.entries("end", "call")
    driver.send_signal(signal.SIGCONT)

    assert served.journal.wait_for("read").numbers == list(range(FLOOD))
    assert len(served.journal.entries("start", "call")) == 1


def test_handler_that_never_awaits_streams_to_a_driver_that_reads_and_frees_its_slot(served):
    served.journal.open("call")
    run, chunks = served.stream("floods_without_await")

    assert run.result()
    assert [number for number, _ in chunks] == list(range(FLOOD))
    fillers = [served.start("gated", "filler") for _ in range(4)]
    served.journal.wait_for("start", "filler", count=len(fillers))


def test_handler_that_never_awaits_fails_at_the_cap_even_if_it_catches_that(served):
    driver = frozen_before_the_flood(served, "floods_without_await", "--stream")

    served.journal.wait_for("end")
    assert sum(served.inboxes().values()) < 2 * window.HARD_CAP
    driver.send_signal(signal.SIGCONT)

    until(lambda: "PayloadTooLarge" in driver.log)
    assert "such as asyncio.sleep(0)" in driver.log


def test_dead_drivers_call_and_inbox_go_unless_it_can_be_adopted(served):
    def known_inboxes():
        return {key for key, size in served.inboxes().items() if size > window.SIZE}

    adoptable = frozen_before_the_flood(served, "floods", "--saved")
    (kept,) = until(known_inboxes)
    (call,) = served.calls()
    adoptable.kill()
    orphaned = frozen_before_the_flood(served, "floods", "--stream", count=2)
    (cleared,) = until(lambda: known_inboxes() - {kept})
    orphaned.kill()

    until(lambda: cleared not in served.inboxes() and served.calls() == [call])
    assert kept in known_inboxes()
    served.driver("floods", "--resume")
    assert served.journal.wait_for("read").numbers[-1] == FLOOD - 1
    assert len(served.journal.entries("start")) == 2


async def test_closing_a_stream_on_a_slow_link_leaves_no_backlog(rig):
    network = rig.proxy(bytes_per_second=2e6)
    rig.worker(through=network)
    rig.journal.open()
    stream = rig.graph("floods").astream(rig.journal.job(), stream_mode="custom")
    before = rig.redis.info()["total_net_input_bytes"]

    for _ in range(50):
        await anext(stream)
    await stream.aclose()
    rig.start("quick", "later").result()

    assert rig.redis.info()["total_net_input_bytes"] - before < 50 * 20_000 + 4 * window.SIZE
