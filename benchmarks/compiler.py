"""How long a spec with 500 nodes takes to read, check, render and write."""

import statistics
import tempfile
import time
from pathlib import Path

import yaml

from amaze.spec.checks.project import load
from amaze.spec.write import disk, plan

NODES = 500


def spec() -> str:
    """Each node has a chain of its own. Every fifth is remote, and every tenth has a router."""
    names = [f"step_{number}" for number in range(NODES)]
    edges: list[dict[str, object]] = [{"start": "START", "end": names[0]}]
    for number, (start, end) in enumerate(zip(names, [*names[1:], "END"], strict=True)):
        choice = {"type": "conditional", "mappings": {"on": end, "again": names[0]}}
        edges.append({"start": start, **({"end": end} if number % 10 else choice)})
    nodes = {
        name: {"description": f"Takes step {n}.", "chains": [f"{name}_chain"], "remote": n % 5 == 0}
        for n, name in enumerate(names)
    }
    chains = {f"{name}_chain": {"description": "Answers."} for name in names}
    graph = {"source_dir": "large"}
    return yaml.safe_dump({"graph": graph, "nodes": nodes, "chains": chains, "edges": edges})


def measure() -> float:
    """The median of three compiles into an empty folder, in seconds."""
    text, times = spec(), []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "agent.yaml").write_text(text)
            start = time.perf_counter()
            disk.write(plan.make(load(Path("agent.yaml"), Path(folder))))
            times.append(time.perf_counter() - start)
    return statistics.median(times)
