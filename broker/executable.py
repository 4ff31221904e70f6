"""Finds a Redis or Valkey server on PATH, or else installs Valkey into the user's cache."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .errors import BrokerError

MINIMUM_VERSION = (7, 0)


def server_executable() -> Path:
    """Return the path of a redis-server or valkey-server, version 7.0 or later."""
    for directory in os.get_exec_path():
        for name in ("redis-server", "valkey-server"):
            found = shutil.which(name, path=directory)
            if found and _version(found) >= MINIMUM_VERSION:
                return Path(found).absolute()

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "amazegraph" / "valkey"
    try:
        _install_once(prefix)
    except (OSError, BrokerError) as error:
        raise BrokerError(
            f"could not install valkey-server from conda-forge into {prefix} ({error}). "
            "Check your network, or put redis-server or valkey-server 7.0 or later on PATH."
        ) from error
    return prefix / "bin" / "valkey-server"


def _version(executable: str) -> tuple[int, ...]:
    try:
        banner = subprocess.check_output(
            [executable, "--version"], stderr=subprocess.DEVNULL, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return ()
    match = re.search(rb"\bv=(\d+)\.(\d+)", banner)
    return tuple(map(int, match.groups())) if match else ()


def _install_once(prefix: Path) -> None:
    marker = prefix / ".complete"
    if marker.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if marker.exists():
            return
        print(f"Installing valkey-server into {prefix} (first run only)", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        installer = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("install.py"), prefix],
            # The installer inherits the lock, because it runs on if this process is killed.
            pass_fds=[lock.fileno()],
            capture_output=True,
            text=True,
        )
        if installer.returncode != 0:
            reason = installer.stderr.strip().rpartition("\n")[2]
            raise BrokerError(reason or f"the installer ended with status {installer.returncode}")
        marker.touch()
