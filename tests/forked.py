"""Starts `python -m ...` as a fork of a process that has imported our dependencies already.

Importing them takes two seconds, and the suite starts hundreds of workers. Each is still a process
of its own that imports AmazeGraph afresh. The acceptance tests start theirs from nothing.
"""

import atexit
import multiprocessing.connection
import os
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["celery.bin.celery", "celery.apps.worker", "langgraph.graph", "langgraph.prebuilt", "redis"]
)


def popen(command, **options):
    """Stands in for `subprocess.Popen` in `amaze.local.process`."""
    python, *arguments = map(str, command)
    flags = arguments[: arguments.index("-m")] if "-m" in arguments else None
    if python != sys.executable or flags not in ([], ["-P"]) or "broker" in arguments[:4]:
        return subprocess.Popen(command, **options)
    return Fork(arguments[len(flags) + 1 :], safe_path=bool(flags), **options)


class Fork:
    def __init__(self, argv, *, safe_path, stdout, env, cwd, process_group, **_):
        env, cwd = dict(os.environ if env is None else env), str(Path(cwd or ".").absolute())
        path = [*([] if safe_path else [cwd]), *env.get("PYTHONPATH", "").split(os.pathsep)]
        self._process = _forks.Process(
            target=_run, args=(argv, env, cwd, path, stdout.name, process_group)
        )
        self._process.start()
        self.pid = self._process.pid
        self._lock = threading.Lock()

    def poll(self):
        with self._lock:
            return self._process.exitcode

    def wait(self, timeout=None):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if (status := self.poll()) is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return status

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(argv, env, cwd, path, log_file, process_group):
    os.setpgid(0, process_group)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    log = os.open(log_file, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
        stream.reconfigure(write_through=True)
    sys.path[:0] = filter(None, path)
    sys.argv = argv
    try:
        runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()
