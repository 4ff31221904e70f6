"""Starts the local broker as a child process."""

import sys
from pathlib import Path

from amaze.local.process import Process

# The first start may have to download the server.
_TIMEOUT = 300


def start_broker(port: int, directory: str | Path | None, log_file: Path) -> Process:
    """Start a broker and wait until it is ready. If the wait fails, kill the broker."""
    options = [f"--port={port}", *([f"--dir={directory}"] if directory else [])]
    # -P keeps modules in the working directory from shadowing those that the command imports.
    command = [sys.executable, "-P", "-m", "amaze", "broker", *options]
    broker = Process("The broker", command, log_file=log_file)
    try:
        broker.wait_until_ready(lambda: "Broker ready" in broker.log or None, _TIMEOUT)
    except BaseException:
        broker.kill()
        raise
    return broker
