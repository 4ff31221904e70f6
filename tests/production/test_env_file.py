import os
import sys

import pytest

from amaze import admin
from amaze.local.process import Process
from tests.faults.journal import PATIENCE, until


@pytest.fixture
def run(cluster, console, tmp_path):
    """Run a module in a folder whose `.env` names the broker."""
    settings = (
        f"AMAZE_BROKER_URL={cluster.url}\nAMAZE_NAMESPACE=filed\nAMAZE_NODES=tests.access.nodes"
    )
    (tmp_path / ".env").write_text(settings, encoding="utf-16")  # As PowerShell saves it.
    inherited = {name: value for name, value in os.environ.items() if "AMAZE_" not in name}
    # If the file went unread, this would stand in for the default port.
    inherited["AMAZE_ORCHESTRATOR_URL"] = cluster.url.removesuffix("0") + "1"

    def run(*arguments, **env):
        process = Process(
            arguments[0],
            [sys.executable, "-m", *arguments],
            log_file=tmp_path / f"{os.urandom(4).hex()}.log",
            env=inherited | {"PYTHONPATH": os.pathsep.join(sys.path)} | env,
            cwd=tmp_path,
        )
        console.callback(process.kill)
        return process

    return run


def output(process, status=0):
    assert process.wait(PATIENCE) == status, process.log
    return process.log


def test_workers_and_commands_read_the_file_and_a_set_variable_wins(run, tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(
        "import amaze, tests.access.nodes\namaze.serve_node('-n', 'script@here')"
    )
    run("celery", "-A", "workers", "worker", "-n", "celery@there")
    run("script")
    monkeypatch.setenv("AMAZE_NAMESPACE", "filed")
    until(lambda: any(len(node.workers) == 2 for node in admin.nodes()))

    ping = run("celery", "-A", "workers", "inspect", "ping", "-t", "30", "-d", "script@here")
    status, overruled = run("amaze", "status"), run("amaze", "status", AMAZE_NAMESPACE="")

    assert "pong" in output(ping)
    assert "celery@there" in output(status)
    assert "No node has a worker" in output(overruled)


def test_file_that_cannot_be_read_gives_one_line_without_its_content(run, tmp_path):
    (tmp_path / ".env").write_text("SECRET=hunter2\0")

    for command in run("amaze", "status"), run("celery", "-A", "workers", "worker"):
        assert output(command, 1).startswith("Error: Could not read .env")
        assert "hunter2" not in command.log


def test_clusters_worker_stays_in_the_namespace_of_its_test(cluster, run, tmp_path):
    worker = cluster.start_worker(cwd=tmp_path)

    assert worker.name in {each.name for node in admin.nodes() for each in node.workers}
    assert worker.stop() == 0
