"""Answers `GET /live` and `GET /ready` on threads of its own, which no handler can block."""

import os
import re
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from amaze.errors import ConfigurationError

_MOST_CONNECTIONS = 64
_PLACE = re.compile(r"(?:(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:]+)):)?(?P<port>[0-9]{1,5})")


def serve(place: str, why_not_ready: Callable[[], str | None]) -> None:
    """Listen at `[HOST:]PORT` until the process ends."""
    if not (parts := _PLACE.fullmatch(place)) or not 0 < int(parts["port"]) < 2**16:
        raise ConfigurationError(
            f"The health port is {place!r}. Give --health-port or AMAZE_HEALTH_PORT a port, such "
            "as 8081, or a host and a port, such as 0.0.0.0:8081."
        )
    host = parts["ipv6"] or parts["host"] or "127.0.0.1"
    try:
        server = _Server(host, int(parts["port"]), why_not_ready)
    except (OSError, TypeError) as error:
        raise ConfigurationError(
            f"Could not listen for probes at {place} ({error}). Give each worker of a host a "
            "--health-port of its own."
        ) from None
    # A child would keep the port open after the worker's death, with nobody to answer.
    os.register_at_fork(after_in_child=server.socket.close)
    threading.Thread(target=server.serve_forever, name="amaze-probes", daemon=True).start()


class _Server(socketserver.ThreadingTCPServer):
    """Unlike `HTTPServer`, this asks no DNS server for the host's name as it starts."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = _MOST_CONNECTIONS

    def __init__(self, host: str, port: int, why_not_ready: Callable[[], str | None]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.why_not_ready = why_not_ready
        self._room = threading.Semaphore(_MOST_CONNECTIONS)
        super().__init__((host, port), _Probe)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._room.acquire()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        self._room.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A prober that hangs up early is not worth a traceback."""


class _Probe(BaseHTTPRequestHandler):
    server: _Server
    timeout = 2

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/live":
                self._reply(HTTPStatus.OK, "live")
            case "/ready" if reason := self.server.why_not_ready():
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, reason)
            case "/ready":
                self._reply(HTTPStatus.OK, "ready")
            case _:
                self._reply(HTTPStatus.NOT_FOUND, "Ask for /live or /ready.")

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and would fill the log."""

    def _reply(self, status: HTTPStatus, text: str) -> None:
        body = f"{text}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
