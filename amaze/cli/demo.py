"""`amaze demo`."""

from __future__ import annotations

import signal
import time
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from amaze.local.cluster import Cluster

QUESTION = "How do ants, bats, bees, beetles, salmon and turtles find their way?"

# Both workers serve the researcher, so they share the fan-out.
_WORKERS = {
    "worker-1@demo": ("demo.planner", "demo.researcher"),
    "worker-2@demo": ("demo.researcher", "demo.writer"),
}
_COLORS = dict(zip(_WORKERS, ("cyan", "magenta"), strict=True))


@click.command()
def demo() -> None:
    """Run a small research graph on a private broker and two workers."""
    # Treat SIGTERM as Ctrl-C, so that the cluster still removes its temporary directory.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.secho("Starting a private broker and two Celery workers", bold=True)
    from amaze.local.cluster import Cluster

    with Cluster() as cluster:
        click.echo(f"  {'broker':<13}  {cluster.url}")
        _start_workers(cluster)
        _run_graph(cluster.url)
    click.echo("\nThe broker and the workers have stopped.")


def _start_workers(cluster: Cluster) -> None:
    for name, queues in _WORKERS.items():
        worker = cluster.start_worker(
            "amaze.local.demo.nodes", queues=queues, name=name, cwd=cluster.directory
        )
        click.echo(f"  {_colored(name)}  pid {worker.pid}, serves {' and '.join(queues)}")


def _run_graph(broker_url: str) -> None:
    from amaze.local.demo.graph import build_graph

    graph = build_graph(broker_url)
    click.secho(f"\n{QUESTION}", bold=True)
    report = ""
    started = time.monotonic()
    for part in graph.stream(
        {"question": QUESTION}, stream_mode=["custom", "values"], version="v2"
    ):
        if part["type"] == "custom":
            step = part["data"]
            elapsed = click.style(f"{(time.monotonic() - started) * 1000:4.0f} ms", dim=True)
            click.echo(
                f"  {_colored(step['worker'])}  {elapsed}  {step['node']:<10}  {step['did']}"
            )
        elif part["type"] == "values":
            report = part["data"].get("report", "")
    click.secho("\nReport", bold=True)
    for line in report.splitlines():
        click.echo(f"  {line}")


def _colored(worker: str) -> str:
    return click.style(worker, fg=_COLORS[worker])
