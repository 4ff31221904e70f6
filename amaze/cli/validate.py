"""`amaze validate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click


@contextmanager
def listing_problems() -> Iterator[None]:
    """Print a `SpecError` without click's prefix, so that editors can jump to `file:line`."""
    from amaze.spec.problems import SpecError

    try:
        yield
    except SpecError as error:
        count = len(error.problems)
        click.echo(f"{error}\n{count} problem{'s' * (count != 1)} found.", err=True)
        raise click.exceptions.Exit(1) from None


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def validate(file: Path) -> None:
    """Check an agent spec and its sub-agents.

    Run it in the project's root.
    """
    from amaze.spec.checks.project import load

    with listing_problems():
        project = load(file, Path.cwd())
    for note in project.notes:
        click.echo(note, err=True)
    click.echo(f"{file} is valid.")
