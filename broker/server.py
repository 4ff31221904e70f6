"""Replaces this process with the server, so that signals to `amaze broker` reach the server."""

import errno
import fcntl
import os
import select
import signal
import socket
from pathlib import Path
from typing import NoReturn

from .errors import BrokerError
from .executable import server_executable

HOST = "127.0.0.1"


def serve(port: int, data_directory: str | None) -> NoReturn:
    # Until the server replaces this process, Ctrl-C has nothing to clean up and needs no traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    directory = Path(data_directory or _default_directory(port)).absolute()
    _check_port(port)
    _lock(directory)
    executable = server_executable()
    options = {
        "bind": HOST,
        "port": str(port),
        "dir": str(directory),
        "appendonly": "yes",
        "save": "",
        "maxmemory-policy": "noeviction",
        "loglevel": "warning",
    }
    arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
    _announce_when_ready(port)
    # Send the server's log to standard error, so that standard output holds only the URL.
    os.dup2(2, 1)
    os.execv(executable, [str(executable), *arguments])


def _default_directory(port: int) -> Path:
    data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data_home / "amazegraph" / f"broker-{port}"


def _check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        problem = "is already in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise BrokerError(f"port {port} {problem}. Choose another with --port.") from error


def _lock(directory: Path) -> None:
    """Lock the data directory. The server inherits the lock, and holds it until it exits."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(directory / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        reason = "another broker uses it" if isinstance(error, BlockingIOError) else error.strerror
        raise BrokerError(
            f"cannot keep data in {directory} ({reason}). Choose another directory with --dir."
        ) from error
    os.set_inheritable(lock, True)


def _announce_when_ready(port: int) -> None:
    """Fork a process that prints the URL once the server has loaded its data, and then ends."""
    server_pid = os.getpid()
    server_ended, held_by_server = os.pipe()
    if child := os.fork():
        os.waitpid(child, 0)
        os.close(server_ended)
        os.set_inheritable(held_by_server, True)
        return
    try:
        # Fork twice: the server would not reap a direct child, which would stay a zombie.
        if os.fork() == 0:
            os.close(held_by_server)
            while not select.select([server_ended], [], [], 0.01)[0]:
                if _is_ready(port, server_pid):
                    print(f"Broker ready at redis://{HOST}:{port}/0", flush=True)
                    break
    finally:
        os._exit(0)


def _is_ready(port: int, server_pid: int) -> bool:
    try:
        with socket.create_connection((HOST, port), timeout=1) as connection:
            connection.sendall(b"INFO server persistence\r\nQUIT\r\n")
            info = connection.makefile("rb").read().split()
    except OSError:
        return False
    # Another server may have taken the port since _check_port found the port free.
    return b"process_id:%d" % server_pid in info and b"loading:0" in info
