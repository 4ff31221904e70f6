"""A compiled `AmazeGraph` that has a `state_version`, or a Redis checkpointer yet to be checked."""

from amaze.driver.checkpoints.savers import GuardsSaver
from amaze.driver.checkpoints import redis_saver
from amaze.driver.langgraph.compiled import CompiledAmazeGraph
from amaze.driver.checkpoints.saver_view import Saver
from amaze.driver.checkpoints.state_version import VersionGuard


class DurableGraph(CompiledAmazeGraph, GuardsSaver):
    def _guarded(self, saver: Saver, *, allow_reading: bool) -> Saver:
        if saver is self.checkpointer and redis_saver.is_unchecked(saver):
            saver = redis_saver.checking(saver)
        if (version := self.builder.state_version) is None:
            return saver
        guard = VersionGuard(self.builder.graph_id, version, allow_reading=allow_reading)
        return guard.around(saver)
