"""A real Redis with the modules that langgraph-checkpoint-redis needs."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from amaze.local.cluster import _free_port
from amaze.local.process import Process
from tests.durable import install_redis


def installed():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "amazegraph" / "redis-with-modules"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([sys.executable, "-P", install_redis.__file__, prefix], check=True)
            (prefix / ".complete").touch()
    return prefix


@contextmanager
def redis_with_modules(directory):
    prefix, port = installed(), _free_port()
    command = [f"{prefix}/bin/redis-server", "--bind", "127.0.0.1", "--port", str(port)]
    for module in install_redis.MODULES:
        command += ["--loadmodule", str(prefix / module)]
    server = Process("Redis", command, log_file=directory / "redis.log", cwd=directory)
    try:
        server.wait_until_ready(lambda: "Ready to accept" in server.log or None, 30)
        yield f"redis://127.0.0.1:{port}/0"
    finally:
        server.kill()
