"""`amaze broker`."""

import click


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=6379, show_default=True, help="On 127.0.0.1."
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False),
    help="Where the data is kept.  [default: ~/.local/share/amazegraph/broker-PORT]",
)
def broker(port: int, directory: str | None) -> None:
    """Run a durable local broker in the foreground.

    It is the redis-server or valkey-server on PATH, if that is version 7.0 or later. Otherwise
    the first run installs Valkey into your cache directory.
    """
    from amaze.bundled.broker import BrokerError, server

    try:
        server.serve(port, directory)
    except BrokerError as error:
        raise click.ClickException(str(error)) from error
