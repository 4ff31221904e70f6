"""The edges that a run took. The log has only the nodes, with the superstep that each ran in."""

import itertools

from amaze import admin

from .steps import Step

START, END = "__start__", "__end__"


def taken(graph: admin.Graph, steps: list[Step], *, finished: bool) -> set[admin.Edge]:
    """Among them may be edges that the graph doesn't declare, as a router need not."""
    declared = set(graph.edges)
    fixed = declared - set(graph.conditional)
    outermost = (step for step in steps if not step.nested)
    supersteps = itertools.groupby(outermost, lambda step: step.facts.get("step", step.number))
    edges: set[admin.Edge] = set()
    seen: set[tuple[frozenset[str], frozenset[str]]] = set()
    before, ended = frozenset([START]), {START}
    for _, group in supersteps:
        outcomes = {(step.root, step.status in ("done", "cached")) for step in group}
        names = frozenset(name for name, _ in outcomes)
        if (before, names) not in seen:
            seen.add((before, names))
            for name in names:
                edges |= _arrivals(name, before, ended, declared, fixed, graph.open)
        before = frozenset(name for name, well in outcomes if well) or before
        ended |= before
    edges |= {(name, END) for name in ended} & fixed
    if finished and not {(name, END) for name in before} & edges:
        last = {(name, END) for name in before}
        edges |= last & declared or {edge for edge in last if edge[0] in graph.open}
    return edges


def _arrivals(
    name: str,
    before: frozenset[str],
    ended: set[str],
    declared: set[admin.Edge],
    fixed: set[admin.Edge],
    routers: list[str],
) -> set[admin.Edge]:
    # A join, or a deferred node, follows edges from earlier supersteps too.
    known = {(each, name) for each in before} & declared | {(each, name) for each in ended} & fixed
    if known:
        return known
    # A resumed run begins in the middle, and comes from nowhere.
    sources = before.intersection(routers) or before - {START}
    return {(each, name) for each in sources}
