import os
import subprocess
import sys
from pathlib import Path

import pytest

from amaze.testing import Cluster

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def example_cluster():
    """One worker serves every example that keeps its handlers in its own file."""
    modules = [
        path.stem
        for path in EXAMPLES.glob("*.py")
        if f'local_workers("{path.stem}")' in path.read_text()
    ]
    with Cluster() as cluster:
        cluster.start_worker(*modules, cwd=EXAMPLES, env={"CHAT_MODEL": ""})
        yield cluster


@pytest.fixture
def run_alone(tmp_path):
    """Run an example as a user does, and return the lines that it prints."""

    def run(name, *arguments, typed="", **env):
        done = subprocess.run(
            [sys.executable, EXAMPLES / f"{name}.py", *arguments],
            env={**os.environ, "CHAT_MODEL": "", "EXAMPLES_USE_RUNNING_WORKERS": "", **env},
            cwd=tmp_path,
            input=typed,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


@pytest.fixture
def run(run_alone, example_cluster):
    """The same on the shared worker, which saves the seconds that starting one takes."""
    env = {"EXAMPLES_USE_RUNNING_WORKERS": "1", "AMAZE_BROKER_URL": example_cluster.url}
    return lambda name: run_alone(name, **env)
