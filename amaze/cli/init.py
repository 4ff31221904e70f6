"""`amaze init`."""

from pathlib import Path

import click


@click.command()
@click.argument("directory", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(directory: Path) -> None:
    """Write a starter agent spec. Existing files are kept."""
    import shlex

    from amaze.spec.write import starter

    for path, is_new in starter.write(directory):
        click.echo(f"{'created' if is_new else 'kept':8} {path}")
    click.echo("\nNext:")
    if directory != Path():
        click.echo(f"    cd {shlex.quote(str(directory))}")
    click.echo(f"    amaze compile {starter.AGENT}")
