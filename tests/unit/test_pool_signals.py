"""Under the solo pool the main thread waits for a call, and must still hear SIGTERM."""

import asyncio
import signal
import threading
import time

import pytest

from amaze.handlers import lifespans
from amaze.worker.celery import pool


@pytest.fixture
def heard():
    heard = threading.Event()
    before = signal.signal(signal.SIGUSR1, lambda *_: heard.set())
    yield heard
    signal.signal(signal.SIGUSR1, before)


@pytest.fixture(params=["its own loop", "the lifespans' loop"])
def loop(request, monkeypatch):
    if request.param == "its own loop":
        yield monkeypatch.setattr(lifespans, "loop", None)
        return
    monkeypatch.setattr(lifespans, "loop", loop := asyncio.new_event_loop())
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_signal_that_does_not_interrupt_the_wait_is_handled_during_the_call(loop, heard):
    def signal_this_thread():
        time.sleep(0.1)  # Nothing shows that the main thread has fallen asleep.
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        return heard.wait(20)

    assert pool.wait(asyncio.to_thread(signal_this_thread))
