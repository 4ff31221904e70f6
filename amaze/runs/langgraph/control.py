"""The `RunControl` of a durable run, which finds out what subgraphs a hand-over has stopped."""

import inspect

from langgraph.pregel._loop import PregelLoop
from langgraph.runtime import RunControl

from amaze.runs.langgraph.cut_short import HAND_OVER, CutShort


class HandOverControl(RunControl):
    """Counts the task around a drained subgraph as cut short.

    The run's own ending need not show such a drain: the node may catch `GraphDrained`, and
    LangGraph reports only the question of a step in which another node asked one.
    """

    def __init__(self, cut_short: CutShort) -> None:
        super().__init__()
        self._cut_short = cut_short

    @property
    def drain_reason(self) -> str | None:
        """`Pregel.stream` reads this as it raises `GraphDrained`, with its loop in a local.

        LangGraph has no hook for a drain. A callback would miss those of a subgraph that was
        invoked with other callbacks.
        """
        reason = super().drain_reason
        if reason == HAND_OVER and (frame := inspect.currentframe()) and frame.f_back:
            loop = frame.f_back.f_locals.get("loop")
            if isinstance(loop, PregelLoop) and loop.is_nested and loop.status == "draining":
                self._cut_short.note_subgraph(loop.config, loop.checkpoint["id"])
        return reason
