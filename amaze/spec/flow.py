"""Analyses a graph's edges: which nodes are reachable, in a loop, or run at the same time."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from amaze.spec.agent import END, Edge


class ControlFlow:
    def __init__(self, edges: Iterable[Edge]) -> None:
        self.leaving: dict[str, list[Edge]] = defaultdict(list)
        self._entering: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            self.leaving[edge.start].append(edge)
            for target in edge.targets:
                self._entering[target].append(edge)
        self.steps_to_end = self._count_steps_to_end()

    def reachable(self, starts: Iterable[str]) -> set[str]:
        seen = set(starts)
        frontier = set(seen)
        while frontier := self._after(frontier) - seen:
            seen |= frontier
        return seen

    def is_in_loop(self, node: str) -> bool:
        return node in self.reachable(self._after([node]))

    def item_key(self, node: str) -> str | None:
        """The key under which a fan-out sends `node` its item. None if no fan-out targets it."""
        fan_outs = (edge for edge in self._entering[node] if edge.type == "fan_out")
        return next((edge.key for edge in fan_outs if node in edge.choices), None)

    def default_label(self, edge: Edge, labels: Iterable[str]) -> str:
        """The label that a placeholder router returns, chosen so that the run can reach END."""

        def risk(label: str) -> float:
            target = edge.choices[label]
            steps = self.steps_to_end.get(target, math.inf)
            return steps if steps == math.inf or edge.start in self.reachable([target]) else 0

        return min(labels, key=risk)

    def concurrent(self) -> set[str]:
        """The nodes that may run in parallel, and so may write only fields that have a reducer."""
        found: set[str] = set()
        forks = [self._after([start]) for start, edges in list(self.leaving.items()) if edges[1:]]
        for edge in [edge for edges in self.leaving.values() for edge in edges]:
            if edge.type == "fan_out":
                found.update(edge.choices)
                forks.append(self._after(edge.choices))
        seen: set[frozenset[str]] = set()
        for frontier in forks:
            for _ in range(len(self._entering)):
                step = frozenset(frontier - {END})
                if len(step) < 2 or step in seen:
                    break
                seen.add(step)
                found |= step
                frontier = self._after(step)
        return found

    def _after(self, nodes: Iterable[str]) -> set[str]:
        return {target for node in nodes for edge in self.leaving[node] for target in edge.targets}

    def _count_steps_to_end(self) -> dict[str, int]:
        """Each node's distance to END, if every edge of the node has a target that leads there."""
        steps = {END: 0}
        queue = deque([END])
        while queue:
            node = queue.popleft()
            for start in [edge.start for edge in self._entering[node]]:
                exits = (any(t in steps for t in edge.targets) for edge in self.leaving[start])
                if start not in steps and all(exits):
                    steps[start] = steps[node] + 1
                    queue.append(start)
        return steps
