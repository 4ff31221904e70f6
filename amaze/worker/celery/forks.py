"""Lets a handler use `multiprocessing` as it would in a program of its own."""

import functools
import multiprocessing.process
import os
import signal
import threading
from concurrent.futures import thread
from typing import Any

_TAKEN = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGUSR1)
"""The signals for which the worker has handlers."""
_OWNERS = ("celery.", "billiard.", "amaze.")

_forking = threading.local()


@functools.cache
def reset_children() -> None:
    """From now on, a fork of this process no longer reacts to signals as a worker does."""
    os.register_at_fork(before=_hold_signals, after_in_parent=_let_signals, after_in_child=_reset)


def allow_children(**_: object) -> None:
    """In a prefork child, which billiard has passed off as `multiprocessing`'s current process."""
    process: Any = multiprocessing.current_process()
    process.daemon = False
    # `spawn` and `forkserver` pickle the key, which billiard's class allows only to billiard.
    key_class = vars(multiprocessing.process)["AuthenticationString"]
    process._config["authkey"] = key_class(process.authkey)


def _hold_signals() -> None:
    # Python drops a signal that reaches a child before `_reset`, as a prompt terminate() does.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TAKEN)


def _let_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _reset() -> None:
    for number in _TAKEN:
        owner = getattr(signal.getsignal(number), "__module__", None) or ""
        if owner.startswith(_OWNERS):
            # Ctrl-C reaches all processes of a terminal, and asks the worker to finish its calls.
            signal.signal(number, _carry_on if number == signal.SIGINT else signal.SIG_DFL)
    # A sync handler runs in a pool's thread. As its child exits, older Pythons try to join that
    # very thread, and the child's status becomes 1.
    vars(thread)["_threads_queues"].clear()
    _let_signals()


def _carry_on(*_: object) -> None:
    """Unlike `SIG_IGN`, this does not pass to a program that the child executes."""
