"""Runs `client.mjs` with Node, on LangGraph's JavaScript SDK from npm."""

import shutil
import subprocess
from pathlib import Path

from conformance.downloads import cached

_SDK = "@langchain/langgraph-sdk@1.17.0"
_PROGRAM = Path(__file__).with_name("client.mjs")


def can_run() -> bool:
    return all(map(shutil.which, ("node", "npm")))


def complaints(url: str) -> list[str]:
    # Node finds the imports of a program on its standard input from the working directory.
    ended = subprocess.run(
        ["node", "--input-type=module", "-", url],
        input=_PROGRAM.read_text(),
        cwd=cached("langgraph-sdk-js", _SDK, _install),
        capture_output=True,
        text=True,
        timeout=180,
    )
    return [f"The JavaScript client failed:\n{ended.stderr}"] if ended.returncode else []


def _install(directory: Path) -> None:
    directory.mkdir()
    options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={directory}"]
    subprocess.run(["npm", "install", *options, _SDK], check=True)
