"""`amaze ingest`."""

from pathlib import Path

import click

from amaze.cli.validate import listing_problems


@click.command()
@click.option(
    "--config",
    "file",
    default="configs/config.yaml",
    show_default=True,
    type=click.Path(path_type=Path),
    help="The project file.",
)
@click.option("--prune", is_flag=True, help="Also remove the sources that are no longer listed.")
def ingest(file: Path, prune: bool) -> None:
    """Store web pages and files in Qdrant, for retrieval.

    Run it in the project's root. It exits with 1 if any source failed.
    """
    from amaze.spec.parse import config
    from amaze.spec.problems import Report, SpecError
    from amaze.spec.runtime.environment import load_environment
    from amaze.spec.runtime.setup import SetupError

    with listing_problems():
        settings = config.read(file, str(file), report := Report())
        if report.problems:
            raise SpecError(report.problems)
    if not (settings.ingestion.urls or settings.ingestion.files or prune):
        click.echo(f"Nothing to ingest. List sources under ingestion.urls or .files in {file}.")
        return
    load_environment()
    try:
        from amaze.ingest.index import store_all
    except ImportError as error:
        raise click.ClickException(
            f"{error.name} is not installed. It is in the extra amazegraph[ingest]. "
            "In AmazeGraph's folder, run: pip install '.[ingest]'"
        ) from error
    try:
        totals = store_all(settings, Path.cwd(), prune=prune)
    except (SetupError, OSError) as error:
        raise click.ClickException(str(error)) from error
    place = settings.vector_store
    click.echo(
        f"Stored {totals.stored} of {totals.sources} sources in the collection {place.collection}, "
        f"at {place.url or place.path}. Chunks: {totals.chunks}, new: {totals.new_chunks}."
        + (f" Skipped: {totals.skipped}." if totals.skipped else "")
        + (f" Removed: {totals.removed}." if totals.removed else "")
    )
    if totals.stored < totals.sources:
        raise click.exceptions.Exit(1)
