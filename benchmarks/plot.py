"""Draws each contender's time over bare Redis's."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import time_over_floor
from benchmarks.rounds import Samples
from benchmarks.targets import FLOOR, SUBJECT, TARGETS
from benchmarks.workloads import WORKLOADS

_LABELS = {
    "local": "Local node",
    "redis": "Bare Redis",
    "amazegraph": "AmazeGraph",
    "celery": "Hand-written Celery",
}


def draw(samples: Samples, path: Path) -> bool:
    """Whether the samples had anything to draw."""
    names = [name for name in samples if TARGETS[name].relative and FLOOR in samples[name]]
    if not names:
        return False
    figure = Figure(figsize=(1.6 + 2.6 * len(names), 2.3), layout="constrained")
    panels = figure.subplots(1, len(names), sharex=True, sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        shown = [contender for contender in reversed(_LABELS) if contender in samples[name]]
        bars = panel.barh(
            [_LABELS[contender] for contender in shown],
            [time_over_floor(name, contender, samples[name]) for contender in shown],
            color=["#2563eb" if contender == SUBJECT else "#b6bcc6" for contender in shown],
        )
        panel.bar_label(bars, fmt="%.2f", padding=3, bbox={"color": "white", "pad": 0.5})
        panel.set_title(WORKLOADS[name].title, fontsize=10)
        panel.margins(x=0.2)
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Time over bare Redis's (less is better)", fontsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "amazegraph"}):
        figure.savefig(path, metadata={"Date": None})
    return True
