"""Serves the dashboard in the foreground, for `amaze dashboard`."""

import gc
import os
import socket

import uvicorn

from amaze import admin

from . import app, options


def serve(host: str, port: int) -> None:
    host = host.strip("[]")
    chosen = options.from_environment(host)
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        listener = _listen(host, port)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise admin.ConfigurationError(
            f"cannot listen on {place} ({reason}). Choose another --host or --port."
        ) from error
    config = uvicorn.Config(
        app.create(chosen),
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    # A long run's page makes many objects, and each full collection would visit all that we import.
    gc.freeze()
    gc.set_threshold(50_000)
    print(f"The dashboard for {chosen.broker} is at http://{place}", flush=True)
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)
