"""`amaze status`."""

from __future__ import annotations

import dataclasses
import json
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from amaze.admin import NodeStatus, WorkerStatus


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
def status(as_json: bool) -> None:
    """Show each node's workers, queue depth and oldest wait, and each build's calls.

    The broker is the one at AMAZE_BROKER_URL.
    """
    from amaze import admin
    from amaze.handlers.modules import advice, worker_command

    nodes = admin.nodes()
    if as_json:
        click.echo(json.dumps({"nodes": [dataclasses.asdict(node) for node in nodes]}, indent=2))
        return
    with admin.records() as records:
        unserved = [
            (node.queue, build, records.fleet.worker_command(node.queue, build))
            for node in nodes
            for build in node.stranded
        ]
        stopping = [member for member in records.fleet.members() if member.stopping]

    if nodes:
        _print_table([("NODE", "WAITING", "OLDEST", "WORKERS"), *map(_row, nodes)])
    else:
        command = advice(worker_command(None))
        click.echo(f"No node has a worker or a waiting call. To start a worker:{command}")
    if builds := sorted(row for node in nodes for row in _build_rows(node)):
        click.echo()
        _print_table([("BUILD", "NODE", "WAITING", "RUNNING", "WORKERS"), *builds])
    for queue, build, command in unserved:
        of_build = f" of the build {build}" if build else ""
        click.secho(f"\n{queue} has no worker{of_build}. To start one:", fg="yellow", nl=False)
        click.echo(advice(command))
    for member in stopping:
        click.echo(f"\n{member.worker.name} is stopping. Calls that it still runs: {member.calls}.")
    for name in sorted({w.name for node in nodes for w in node.workers if w.stuck}):
        click.secho(f"\n{name} has handlers that run on after their calls ended.", fg="yellow")
        click.echo("Its log names them. To free their slots, restart it.")


def _row(node: NodeStatus) -> tuple[str, ...]:
    oldest = "-" if node.oldest_wait is None else f"{node.oldest_wait:.1f} s"
    workers = ", ".join(map(_describe, node.workers))
    return node.queue, str(node.depth), oldest, workers or "none"


def _build_rows(node: NodeStatus) -> list[tuple[str, ...]]:
    return [
        (build.name or "(none)", node.queue, *map(str, (build.depth, build.running, build.workers)))
        for build in node.builds
    ]


def _describe(worker: WorkerStatus) -> str:
    stuck = f", {worker.stuck} stuck" if worker.stuck else ""
    build = f", build {worker.build}" if worker.build else ""
    return f"{worker.name} ({worker.pool}, {worker.concurrency} at once{stuck}{build})"


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
