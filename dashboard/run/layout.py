"""Lays a graph out in columns from left to right, with a free lane for each edge that skips one."""

import itertools
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from amaze import admin

_HEIGHT = 44
_ROW, _LANE, _GAP, _MARGIN = 64, 22, 52, 18

Spot = str | tuple[admin.Edge, int]
"""A node, or the place where an edge passes through a column."""


class Box(NamedTuple):
    x: float
    y: float
    """Of its middle."""
    width: float
    height: float = _HEIGHT


class Layout(NamedTuple):
    width: float
    height: float
    boxes: dict[str, Box]
    curves: dict[admin.Edge, str]
    """SVG paths."""


def of(widths: dict[str, float], edges: list[admin.Edge], last: str) -> Layout:
    """The first node stands alone on the left, and `last`, if it is a node, on the right."""
    ranks = _ranks([*dict.fromkeys([*widths, last])], edges)
    ranks = {name: ranks[name] for name in widths}
    chains = {edge: _chain(edge, ranks) for edge in edges if edge[0] != edge[1]}
    columns = _columns(ranks, list(chains.values()))
    height = max(sum(map(_room, column)) for column in columns) + 2 * _MARGIN
    boxes: dict[Spot, Box] = {}
    x = 2.0
    for column in columns:
        width = max((widths[spot] for spot in column if isinstance(spot, str)), default=0)
        y = (height - sum(map(_room, column))) / 2
        for spot in column:
            boxes[spot] = Box(x, y + _room(spot) / 2, width)
            y += _room(spot)
        x += width + _GAP
    curves = {edge: _loop(boxes[edge[0]]) for edge in edges if edge not in chains}
    for edge, chain in chains.items():
        curves[edge] = _curve([boxes[spot] for spot in chain], backward=chain[0] != edge[0])
    return Layout(x - _GAP + 2, height, {name: boxes[name] for name in widths}, curves)


def _ranks(names: list[str], edges: list[admin.Edge]) -> dict[str, int]:
    """The longest way to each node, without the edges that close a cycle."""
    following = defaultdict(list)
    for start, end in edges:
        following[start].append(end)
    finished: list[str] = []
    entered = {names[-1]}

    def visit(name: str) -> None:
        if name not in entered:
            entered.add(name)
            for end in following[name]:
                visit(end)
            finished.append(name)

    for name in names:
        visit(name)
    ranks = {name: int(name != names[0]) for name in names}
    for position, name in reversed(list(enumerate(finished))):
        for end in set(following[name]).intersection(finished[:position]) - {names[0]}:
            ranks[end] = max(ranks[end], ranks[name] + 1)
    ranks[names[-1]] = max(ranks.values()) + 1
    return ranks


def _chain(edge: admin.Edge, ranks: dict[str, int]) -> list[Spot]:
    left, right = sorted(edge, key=ranks.__getitem__)
    return [left, *((edge, rank) for rank in range(ranks[left] + 1, ranks[right])), right]


def _columns(ranks: dict[str, int], chains: list[list[Spot]]) -> list[list[Spot]]:
    """Each spot stands near those that lead to it, so that few edges cross."""
    sources = defaultdict(list)
    for chain in chains:
        for left, right in itertools.pairwise(chain):
            sources[right].append(left)
    columns: list[list[Spot]] = [[] for _ in range(max(ranks.values()) + 1)]
    for spot in dict.fromkeys([*ranks, *sources]):
        columns[ranks[spot] if isinstance(spot, str) else spot[1]].append(spot)
    places: dict[Spot, float] = {}
    for column in columns:
        column.sort(key=lambda spot: fmean([places.get(each, 0) for each in sources[spot]] or [0]))
        places.update((spot, row - (len(column) - 1) / 2) for row, spot in enumerate(column))
    return columns


def _room(spot: Spot) -> int:
    return _ROW if isinstance(spot, str) else _LANE


def _curve(boxes: list[Box], *, backward: bool) -> str:
    # An edge that leads back joins its nodes lower down, clear of one that leads there.
    drop = 12 * backward
    first, *lanes, last = boxes
    points = [(first.x + first.width, first.y + drop)]
    for lane in lanes:
        points += [(lane.x, lane.y), (lane.x + lane.width, lane.y)]
    points.append((last.x, last.y + drop))
    if backward:
        points.reverse()
    path = "M{:g} {:g}".format(*points[0])
    for (x0, y0), (x1, y1) in itertools.pairwise(points):
        middle = (x0 + x1) / 2
        path += f"C{middle:g} {y0:g} {middle:g} {y1:g} {x1:g} {y1:g}"
    return path


def _loop(box: Box) -> str:
    return f"M{box.x + box.width / 2 + 16:g} {box.y - box.height / 2:g}c4 -24 -36 -24 -32 0"
