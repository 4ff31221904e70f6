import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from amaze import ConfigurationError, batched
from tests.production import batching

NUMBERS = list(range(batching.SIZE))


@pytest.fixture(scope="module", params=[None, "threads"])
def worker(cluster, request):
    worker = cluster.start_worker("tests.production.batching", pool=request.param)
    yield worker
    assert worker.stop() == 0


def cube(number):
    if number % 2:
        return batching.cube_on_the_loop(number)
    return asyncio.get_running_loop().run_in_executor(
        ThreadPoolExecutor(1), batching.cube_on_a_thread, number
    )


@pytest.mark.parametrize("call", [batching.square, batching.served])
async def test_concurrent_calls_share_one_batch_and_each_gets_its_own_result(worker, call):
    results = await asyncio.gather(*map(call, NUMBERS))

    assert results == [(number**2, NUMBERS) for number in NUMBERS]


async def test_sync_and_async_handlers_share_a_batch_of_a_sync_function(worker):
    results = await asyncio.gather(*map(cube, NUMBERS))

    assert results == [(number**3, NUMBERS) for number in NUMBERS]


async def test_error_reaches_every_caller_of_its_batch_and_no_other(worker):
    errors = await asyncio.gather(*map(cube, [-1, *NUMBERS[1:]]), return_exceptions=True)

    assert list(map(repr, errors)) == ["KeyError('no cube')"] * batching.SIZE
    assert await asyncio.gather(*map(cube, NUMBERS)) == [(n**3, NUMBERS) for n in NUMBERS]


async def test_batches_run_one_at_a_time_in_order_and_the_last_need_not_be_full():
    batches, running = [], asyncio.Lock()

    @batched(max_size=4, max_wait=1)
    async def double(numbers):
        assert not running.locked()
        async with running:
            batches.append(numbers)
            await asyncio.sleep(0.01)
        return np.array(numbers) * 2

    assert await asyncio.gather(*map(double, range(10))) == list(range(0, 20, 2))
    assert batches == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


async def test_cancelled_callers_leave_the_others_well():
    batches, started, go_on = [], asyncio.Event(), asyncio.Event()

    @batched(max_size=2, max_wait=60)
    async def echo(items):
        batches.append(items)
        started.set()
        await go_on.wait()
        return items

    running, kept, waiting, *later = (asyncio.create_task(echo(name)) for name in "abcde")
    await started.wait()
    running.cancel()
    waiting.cancel()
    await asyncio.wait([running, waiting])
    go_on.set()

    assert await asyncio.gather(kept, *later) == ["b", "d", "e"]
    assert batches == [["a", "b"], ["d", "e"]]


async def test_hung_batch_is_cancelled_once_all_its_callers_have_gone():
    steps, started = [], asyncio.Event()

    @batched(max_size=2, max_wait=60)
    async def echo(items):
        steps.append(items)
        if "hangs" in items:
            try:
                started.set()
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.05)
                steps.append("cleaned up")
        return items

    callers = asyncio.gather(echo("hangs"), echo("a"))
    await started.wait()
    callers.cancel()

    assert await asyncio.wait_for(asyncio.gather(echo("b"), echo("c")), 60) == ["b", "c"]
    assert steps == [["hangs", "a"], "cleaned up", ["b", "c"]]
    await asyncio.gather(callers, return_exceptions=True)


async def test_function_that_would_wait_for_its_own_batch_is_refused():
    @batched(max_size=1)
    def recursive(items):
        return [recursive(None)]

    @batched(max_size=1)
    async def ping(items):
        return await asyncio.gather(pong(None))

    @batched(max_size=1)
    def pong(items):
        return [asyncio.run(ping(None))]

    for function in (recursive, ping, pong):
        with pytest.raises(ConfigurationError, match=f"{function.__name__} was called from its"):
            await asyncio.wait_for(function(None), 60)


async def test_task_that_outlives_its_batch_may_call_the_function():
    go_on = asyncio.Event()

    async def follow_up():
        await go_on.wait()
        return await echo("later")

    @batched(max_size=1)
    async def echo(items):
        return [asyncio.create_task(follow_up())] if items == ["first"] else items

    task = await echo("first")
    go_on.set()

    assert await task == "later"


async def test_batch_moves_on_when_the_loop_of_its_cancelled_first_caller_ends():
    here, first_waits, started = asyncio.get_running_loop(), threading.Event(), threading.Event()

    @batched(max_size=2, max_wait=60)
    async def echo(items):
        if asyncio.get_running_loop() is not here:
            started.set()
            await asyncio.Event().wait()
        return items

    async def give_up():
        call = asyncio.create_task(echo("first"))
        await asyncio.sleep(0)
        first_waits.set()
        await asyncio.to_thread(started.wait)
        call.cancel()

    other = asyncio.create_task(asyncio.to_thread(asyncio.run, give_up()))
    await asyncio.to_thread(first_waits.wait)

    assert await echo("second") == "second"
    await other


async def test_batch_sees_no_callers_context():
    user = contextvars.ContextVar("user", default="nobody")
    user.set("ann")

    async def who(items):
        return [user.get()]

    assert await batched(max_size=1)(who)(None) == "nobody"
    assert await batched(max_size=1)(lambda items: [user.get()])(None) == "nobody"


class FalsyError(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize(
    "error", [SystemExit(3), asyncio.CancelledError(), StopIteration(), FalsyError()]
)
def test_no_error_ends_the_batching(error):
    @batched(max_size=1)
    def fragile(items):
        if items == ["bad"]:
            raise error
        return items

    with pytest.raises(type(error)):
        fragile("bad")
    assert fragile("good") == "good"


@pytest.mark.parametrize(
    ("result", "found"), [([1], "1 results"), (None, "a NoneType"), ("ab", "a str")]
)
async def test_result_of_the_wrong_length_is_named_to_every_caller(result, found):
    @batched(max_size=2, max_wait=60)
    def careless(items):
        return result

    for error in await asyncio.gather(careless(1), careless(2), return_exceptions=True):
        assert isinstance(error, ConfigurationError)
        assert f"careless returned {found} for 2 items" in str(error)


def test_wrong_declarations_are_refused():
    for options in ({"max_size": 0}, {"max_size": 1.5}, {"max_wait": -1}, {"max_wait": "1"}):
        with pytest.raises(ConfigurationError, match=f"{next(iter(options))} is"):
            batched(**options)
    with pytest.raises(ConfigurationError, match="must take one argument"):
        batched()(lambda self, items: items)
