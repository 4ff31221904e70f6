"""`amaze serve`."""

import contextlib

import click

from amaze.cli.options import split_names


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Beyond loopback, AMAZE_SERVER_TOKEN must be set.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=2024, show_default=True)
@click.option(
    "-I",
    "--include",
    "modules",
    multiple=True,
    metavar="MODULES",
    help="Modules that hold the graphs.  [default: AMAZE_NODES, else [tool.amaze] nodes]",
)
def serve(host: str, port: int, modules: tuple[str, ...]) -> None:
    """Serve the graphs under remote_graph to LangGraph's clients, in the foreground.

    Their runs are durable runs, which workers execute. The broker is the one at AMAZE_BROKER_URL.
    """
    with contextlib.suppress(KeyboardInterrupt):
        from amaze.server import foreground

        foreground.serve(host, port, split_names(modules))
