import asyncio
from unittest import mock

from amaze.redis.wakeups import Wakeups


def test_one_turns_work_wakes_a_loop_once_and_a_closed_loop_holds_nobody_up():
    async def add_all():
        wakeups = Wakeups(asyncio.get_running_loop())
        wakeups.add(closed, heard.append, "lost")
        for number in range(100):
            wakeups.add(other, heard.append, number)
        await asyncio.sleep(0)

    heard, closed, other = [], asyncio.new_event_loop(), asyncio.new_event_loop()
    closed.close()
    with mock.patch.object(other, "call_soon_threadsafe", wraps=other.call_soon_threadsafe) as wake:
        asyncio.run(add_all())
    other.run_until_complete(asyncio.sleep(0))
    other.close()

    assert heard == list(range(100))
    assert wake.call_count == 1
