"""`amaze dashboard`."""

import contextlib

import click


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Beyond loopback, AMAZE_DASHBOARD_TOKEN must be set.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=8011, show_default=True)
def dashboard(host: str, port: int) -> None:
    """Serve the dashboard, its HTTP API and /metrics in the foreground.

    The broker is the one at AMAZE_BROKER_URL.
    """
    with contextlib.suppress(KeyboardInterrupt):
        from amaze.bundled.dashboard import server

        server.serve(host, port)
