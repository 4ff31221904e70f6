import asyncio
from unittest import mock

import pytest

from amaze.redis.io_thread import IoThread


def test_one_turns_work_wakes_a_loop_once_and_a_closed_loop_holds_nobody_up():
    async def add_all():
        io.call_on(closed, heard.append, "lost")
        for number in range(100):
            io.call_on(other, heard.append, number)
        await asyncio.sleep(0)

    heard, closed, other = [], asyncio.new_event_loop(), asyncio.new_event_loop()
    closed.close()
    io = IoThread()
    with mock.patch.object(other, "call_soon_threadsafe", wraps=other.call_soon_threadsafe) as wake:
        io.loop.run_until_complete(add_all())
    io.loop.close()
    other.run_until_complete(asyncio.sleep(0))
    other.close()

    assert heard == list(range(100))
    assert wake.call_count == 1


async def test_work_that_cannot_start_raises_in_its_caller():
    io = IoThread()
    io.start(asyncio.Event().wait())
    with pytest.raises(ZeroDivisionError):
        await io.run_for(lambda: 1 / 0)

    io.stop()
    with pytest.raises(RuntimeError):
        await io.run_for(lambda: asyncio.sleep(0))
