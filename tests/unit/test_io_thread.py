import asyncio
from unittest import mock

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
