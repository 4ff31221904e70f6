"""The timeline's geometry: a scale, and a lane for each node of a run that is too long to list."""

import itertools
import math
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from .steps import Step

_COLUMNS = 240
_HEIGHT = 30
_ROUND_SPANS = (
    *(size * 10.0**power for power in range(-4, 1) for size in (1, 2, 5)),
    *(10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400),
)


class Scale:
    def __init__(self, start: float, end: float) -> None:
        self.start = start
        self.span = max(end - start, 0.001)

    def at(self, moment: float) -> float:
        """In percent of the width."""
        return round(min(max((moment - self.start) / self.span, 0), 1) * 100, 2)

    def bar(self, start: float, seconds: float) -> tuple[float, float]:
        """The left edge and the width, which is never too small to see."""
        width = round(max(self.at(start + seconds) - self.at(start), 0.4), 2)
        return min(self.at(start), 100 - width), width

    def ticks(self, origin: float) -> list[float]:
        """Round numbers of seconds from `origin`, none so late that its label would be cut."""
        days = math.ceil(self.span / 5 / 86_400) * 86_400
        gap = next((each for each in _ROUND_SPANS if each * 6 >= self.span), days)
        before = origin - self.start
        ticks = (gap * (count - before // gap) for count in range(6))
        return [tick for tick in ticks if before + tick < self.span * 0.9]


class Lane(NamedTuple):
    """How many of a node's steps were under way, over time. The outlines are SVG paths."""

    label: str
    steps: int
    failed: int
    mean_wait: float
    mean_seconds: float
    peak: int
    waiting: str
    executing: str
    failures: list[float]
    view_box: str = f"0 0 {_COLUMNS} {_HEIGHT}"


def lanes(every: list[Step], scale: Scale) -> list[Lane]:
    groups = defaultdict(list)
    for step in every:
        groups[step.label].append(step)
    return [_lane(label, group, scale) for label, group in itertools.islice(groups.items(), 60)]


def _lane(label: str, group: list[Step], scale: Scale) -> Lane:
    under_way = _peaks([(step.began, step.began + step.total) for step in group], scale)
    ran = (s.spans or [(s.began + s.wait, s.began + s.total)] for s in group if s.execution)
    executing = _peaks(list(itertools.chain.from_iterable(ran)), scale)
    wait, peak = sum(step.wait for step in group), max(*under_way, 1)
    return Lane(
        label,
        len(group),
        sum(step.status == "failed" for step in group),
        wait / len(group),
        sum(step.execution for step in group) / len(group),
        peak,
        _outline(under_way, peak),
        _outline(executing, peak),
        sorted({round(scale.at(s.began + s.total), 1) for s in group if s.status == "failed"}),
    )


def _peaks(spans: list[tuple[float, float]], scale: Scale) -> list[int]:
    """For each column, the most spans that were open at once within it."""
    starts, ends = sorted(start for start, _ in spans), sorted(end for _, end in spans)
    levels = [count - bisect_left(ends, start) for count, start in enumerate(starts, 1)]
    edges = [scale.start + scale.span * column / _COLUMNS for column in range(_COLUMNS + 1)]
    begun = [bisect_left(starts, edge) for edge in edges]
    return [
        max([first - bisect_left(ends, edge), 0, *levels[first:last]])
        for edge, (first, last) in zip(edges, itertools.pairwise(begun), strict=False)
    ]


def _outline(counts: list[int], peak: int) -> str:
    heights = (count and max(round(count / peak * (_HEIGHT - 4)), 2) for count in counts)
    runs = ((height, len(list(same))) for height, same in itertools.groupby(heights))
    return f"M0 {_HEIGHT}{''.join(f'V{_HEIGHT - h}h{width}' for h, width in runs)}V{_HEIGHT}z"
