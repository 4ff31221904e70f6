"""A project folder, and what a user does in it."""

import importlib
import json
import os
import runpy
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import click
import pytest
import yaml
from click.testing import CliRunner

from amaze.cli import main

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples/specs"


class Workspace:
    def __init__(self, root):
        root.mkdir()
        self.root = root

    @contextmanager
    def entered(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root)
            patch.setattr(sys, "path", [str(self.root), *sys.path])
            patch.setattr(sys, "dont_write_bytecode", True)
            yield self
            self.forget()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.root.rglob("*")}

    def amaze(self, *arguments):
        # A command reads .env into its process's environment, which here is the test's.
        with mock.patch.dict(os.environ):
            return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def compile(self, spec=None, *options, name="agent.yaml"):
        if spec is not None:
            self.write(name, spec)
        result = self.amaze("compile", name, *options)
        assert result.exit_code == 0, result.output
        return result

    def problems(self, spec):
        self.write("agent.yaml", spec)
        result = self.amaze("validate", "agent.yaml")
        assert result.exit_code == 1, result.output
        return result.stderr.splitlines()[:-1]

    def notes(self, spec):
        self.write("agent.yaml", spec)
        result = self.amaze("validate", "agent.yaml")
        assert result.exit_code == 0, result.output
        return result.stderr

    def app(self, package="src"):
        self.forget()
        return importlib.import_module(f"{package}.graphs.graph").app

    def main(self, folder, *arguments, stdin=""):
        """Run main.py in this process, with none of the project's modules loaded."""
        self.forget()
        script = str(self.root / folder / "main.py")

        @click.command()
        def run():
            before, sys.argv = sys.argv, [script, *arguments]
            try:
                runpy.run_path(script, run_name="__main__")
            finally:
                sys.argv = before

        return CliRunner().invoke(run, input=stdin, catch_exceptions=False)

    def final_state(self, folder, *arguments, stdin=""):
        result = self.main(folder, "--json", *arguments, stdin=stdin)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def forget(self):
        tops = {path.stem for path in self.root.iterdir()}
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            if str(self.root) in repr(sys.modules[name]):
                del sys.modules[name]
        importlib.invalidate_caches()

    def ruff_findings(self, *options):
        commands = (["check", "--output-format=concise"], ["format", "--diff"])
        ruff = [sys.executable, "-m", "ruff", "--isolated", "--quiet", *options]
        runs = [
            subprocess.run([*ruff, *words, "--no-cache"], cwd=self.root, capture_output=True)
            for words in commands
        ]
        return "".join((run.stdout + run.stderr).decode() for run in runs if run.returncode)
