"""Serves the dashboard in the foreground, for `amaze dashboard`."""

import gc

from amaze.http.listener import Listener

from . import app, options


def serve(host: str, port: int) -> None:
    host = host.strip("[]")
    chosen = options.from_environment(host)
    listener = Listener(host, port)
    dashboard = app.create(chosen)
    # A long run's page makes many objects, and each full collection would visit all that we import.
    gc.freeze()
    gc.set_threshold(50_000)
    print(f"The dashboard for {chosen.broker} is at {listener.url}", flush=True)
    listener.serve(dashboard)
