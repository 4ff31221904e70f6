"""A link with a delay, on loopback. Its threads sleep more exactly than an event loop's timers.

`python -m benchmarks.growth.link PORT SECONDS` passes connections on to that port, and prints its
own. Each way takes half of the seconds.
"""

import contextlib
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

_HOST = "127.0.0.1"


@contextlib.contextmanager
def delayed(url: str, round_trip: float) -> Iterator[str]:
    """The broker's URL by way of the link, which has a process of its own."""
    command = [sys.executable, "-P", __file__, str(urlsplit(url).port), str(round_trip)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield f"redis://{_HOST}:{int(process.stdout.readline())}/0"
        finally:
            process.kill()


def _serve(port: int, round_trip: float) -> None:
    with socket.create_server((_HOST, 0)) as server:
        print(server.getsockname()[1], flush=True)
        while True:
            ends = server.accept()[0], socket.create_connection((_HOST, port))
            for source, to in (ends, ends[::-1]):
                to.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                threading.Thread(target=_read, args=(source, under_way, round_trip / 2)).start()
                threading.Thread(target=_write, args=(to, under_way)).start()


def _read(
    source: socket.socket, under_way: queue.SimpleQueue[tuple[float, bytes]], delay: float
) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            under_way.put((time.monotonic() + delay, data))
    under_way.put((time.monotonic() + delay, b""))


def _write(to: socket.socket, under_way: queue.SimpleQueue[tuple[float, bytes]]) -> None:
    with contextlib.suppress(OSError):
        while True:
            due, data = under_way.get()
            time.sleep(max(due - time.monotonic(), 0))
            if not data:
                return to.shutdown(socket.SHUT_WR)
            to.sendall(data)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]))
