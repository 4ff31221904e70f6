"""`amaze compile`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from amaze.cli.validate import listing_problems

if TYPE_CHECKING:
    from amaze.spec.agent import Agent

_QUEUES_SHOWN = 10


@click.command("compile")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show the files and a diff, and write nothing.")
@click.option("--force", is_flag=True, help="Replace generated files that were edited.")
def compile_spec(file: Path, dry_run: bool, force: bool) -> None:
    """Turn an agent spec into a project that runs.

    Run it in the project's root. A node, router, tool or prompt that you edited is kept.
    """
    from amaze.spec.checks.project import load
    from amaze.spec.problems import SpecError
    from amaze.spec.write import disk, plan

    with listing_problems():
        project = load(file, Path.cwd())
        planned = plan.make(project, force=force)
        if not dry_run:
            disk.write(planned)
        for change in planned.changes:
            if dry_run or change.writes:
                click.echo(f"{change.action:8} {change.path}")
        for change in planned.changes:
            differs = change.writes or change.action == "conflict"
            if dry_run and differs and change.new and change.path != planned.drafts.path:
                click.echo(f"\n{change.diff()}".encode(errors="replace").decode())
        for note in planned.notes:
            click.echo(note, err=True)
        if planned.problems:
            raise SpecError(planned.problems)
    count = sum(change.writes for change in planned.changes)
    files = f"{count} file{'s' * (count != 1)}"
    if dry_run:
        click.echo(f"\nThis dry run wrote nothing. Compiling would write {files}.")
    else:
        click.echo(f"Wrote {files}." if count else "The project is up to date.")
        _say_how_to_run(project.agent)


def _say_how_to_run(agent: Agent) -> None:
    from amaze.spec.render import workers

    if queues := workers.queues(agent):
        click.echo("\nStart a broker, and a worker for all remote parts, in this folder:")
        click.echo(f"    amaze broker\n    {workers.command(agent)}")
        click.echo("Or a worker for each:")
        for queue in queues[:_QUEUES_SHOWN]:
            click.echo(f"    {workers.command(agent, queue)}")
        if rest := queues[_QUEUES_SHOWN:]:
            click.echo(f"    ... and {len(rest)} more, which a worker lists as it starts")
    if agent.has_durable_memory:
        click.echo(f'\nFor durable runs, as in start_run("{agent.graph_id}", ...), start a worker:')
        click.echo(f"    {workers.durable_command(agent)}")
    click.echo(f'\nTo run it:\n    python {agent.folder}/main.py "your question"')
