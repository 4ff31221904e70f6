"""Starts the local broker as a child process."""

import sys
from pathlib import Path

from amaze.local.process import Process

# The first start may have to download the server.
_TIMEOUT = 300


def broker_command(port: int, directory: str | Path | None) -> list[str]:
    options = [f"--port={port}", *([f"--dir={directory}"] if directory else [])]
    # Without -P, a broker.py in the working directory would shadow ours.
    return [sys.executable, "-P", "-m", "broker", *options]


def start_broker(port: int, directory: str | Path | None, log_file: Path) -> Process:
    """Return the broker once it is ready. One that does not get so far is ended."""
    broker = Process("The broker", broker_command(port, directory), log_file=log_file)
    try:
        broker.wait_until_ready(lambda: "Broker ready" in broker.log or None, _TIMEOUT)
    except BaseException:
        broker.kill()
        raise
    return broker
