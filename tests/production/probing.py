"""Asks a worker's probes, as Kubernetes does."""

import contextlib
import http.client

from amaze.local.cluster import _free_port
from tests.faults.journal import until


class Probes:
    def __init__(self):
        self.port = _free_port()

    def get(self, path):
        """The status and the text, or None while nothing listens."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as server:
            try:
                server.request("GET", path)
                reply = server.getresponse()
            except ConnectionError:
                return None
            return reply.status, reply.read().decode().strip()

    def wait_for(self, text):
        until(lambda: self.get("/ready") == (200 if text == "ready" else 503, text))
        assert self.get("/live") == (200, "live")
