"""The `amaze` command. Each subcommand imports what it needs when it runs, to keep --help fast."""

from typing import Any

import click

from amaze import env_file
from amaze.cli import interrupts
from amaze.cli.broker import broker
from amaze.cli.compile import compile_spec
from amaze.cli.dashboard import dashboard
from amaze.cli.demo import demo
from amaze.cli.dev import dev
from amaze.cli.ingest import ingest
from amaze.cli.init import init
from amaze.cli.serve import serve
from amaze.cli.status import status
from amaze.cli.validate import validate


class _Commands(click.Group):
    """Reads `.env`, and reports our own errors without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        env_file.load()
        try:
            with interrupts.never_lost():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            from amaze.errors import AmazeGraphError

            if isinstance(error, AmazeGraphError):
                raise click.ClickException(str(error)) from error
            raise


@click.group(
    cls=_Commands,
    commands=[broker, compile_spec, dashboard, demo, dev, ingest, init, serve, status, validate],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="amazegraph", message="%(package)s %(version)s")
def main() -> None:
    """Run LangGraph nodes on Celery workers."""
