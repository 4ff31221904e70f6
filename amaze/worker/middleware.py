"""What a handler runs inside of, besides the config that the bridge restores."""

import contextlib
from collections.abc import Iterator
from typing import Any

from langchain_core.runnables.base import coerce_to_runnable

from amaze import settings, tracing
from amaze.handlers import nodes
from amaze.runlog.recorder import Recorder
from amaze.runlog.topology import Topology
from amaze.tracing import smith
from amaze.protocol.names import split_queue
from amaze.worker import logs


class Surroundings:
    def __init__(self, queue: str, handler: Any) -> None:
        self._queue = queue
        self._topology = Topology(split_queue(queue)[0], frozenset(), "", "")
        # Recording costs a little for each token, so only handlers that run a graph pay for it.
        self._runs_graphs = bool(nodes.subgraphs_in(coerce_to_runnable(handler)))

    @contextlib.contextmanager
    def __call__(self, job: dict[str, Any], callbacks: Any) -> Iterator[None]:
        ids = job.get("run") or job.get("unlogged_run")
        # Each attempt is an asyncio task of its own, so there is nothing to reset.
        logs.call.set((self._queue, ids and ids[0], job["configurable"].get("thread_id")))
        with contextlib.ExitStack() as exits:
            if self._runs_graphs and "run" in job and settings.run_log() != "off":
                exits.enter_context(Recorder(self._topology, None).continuing(*job["run"]))
            if self._runs_graphs and ids and tracing.is_on(tracing.WORKER):
                from amaze.tracing.spans import RunSpans

                exits.enter_context(RunSpans(self._topology.graph_id).continuing(*ids))
            if "langsmith" in job:
                exits.enter_context(smith.reporting(job["langsmith"], callbacks))
            yield
