"""Compares the two servers' answers, and has the JavaScript client use ours."""

import difflib
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from amaze.local.cluster import Cluster
from conformance.server import javascript, reference, transcript
from conformance.server.subject import Server

_GRAPHS = "conformance.server.served"


def passes(cluster: Cluster) -> bool:
    print("Comparing amaze serve with langgraph dev", flush=True)
    complaints: list[str] = []
    with ThreadPoolExecutor(1) as background:
        expected = background.submit(reference.record) if reference.can_run() else None
        server = Server(cluster, _GRAPHS)
        try:
            cluster.start_worker(_GRAPHS, cwd=cluster.directory)
            ours = transcript.record(server.ready().url)
            if javascript.can_run():
                complaints += (failures := javascript.complaints(server.url))
                print(f"server: the JavaScript client {'fails' if failures else 'works'}")
            else:
                complaints += _skip("The JavaScript client needs node and npm on PATH.")
        finally:
            server.kill()
    if expected:
        complaints += _compare(expected.result(), ours)
    else:
        complaints += _skip("langgraph dev needs a network namespace, and `unshare` makes none.")
    print(*complaints, sep="\n", end="\n" * bool(complaints))
    return not complaints


def _skip(reason: str) -> list[str]:
    """A part that cannot run fails the check in CI, and is skipped elsewhere."""
    print(f"server: skipped a part. {reason}")
    return [reason] if os.environ.get("CI") else []


def _compare(expected: dict[str, list[Any]], ours: dict[str, list[Any]]) -> list[str]:
    pairs = [
        (f"{scenario}, answer {number}", *pair)
        for scenario, answers in expected.items()
        for number, pair in enumerate(itertools.zip_longest(answers, ours[scenario]), 1)
    ]
    differences = [f"{name}:\n{_diff(*pair)}" for name, *pair in pairs if pair[0] != pair[1]]
    print(f"server: {len(pairs) - len(differences)} of {len(pairs)} answers are the same")
    return differences


def _diff(expected: Any, ours: Any) -> str:
    left, right = (json.dumps(each, indent=1).splitlines() for each in (expected, ours))
    return "\n".join(difflib.unified_diff(left, right, "langgraph dev", "amaze serve", lineterm=""))
