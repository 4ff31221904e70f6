"""Gathers a process's run log, and writes it in batches on the I/O thread."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from pydantic_core import to_json

from amaze import settings
from amaze.protocol import keys
from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.periodic import PeriodicTask
from amaze.runlog import failures
from amaze.runlog.counters import Counters
from amaze.runlog.topology import Topology
from amaze.settings import log

_BACKLOG = 200_000
_BATCH = 1000
_SOON = 0.05
_TOPOLOGY_EVERY = 60


@dataclass(eq=False, slots=True, weakref_slot=True)
class Run:
    id: str
    topology: Topology
    meta: dict[str, str] = field(default_factory=dict)
    """Empty in a worker, which only adds events to its driver's run."""


class RunLogWriter(PeriodicTask):
    """`add` is for any thread. Past `_BACKLOG` unwritten events, the oldest are dropped."""

    def __init__(self, client: BrokerClient) -> None:
        self._client = client
        self._entries: deque[tuple[Run, dict[str, Any]]] = deque(maxlen=_BACKLOG)
        self.add = self._entries.append
        self._retention = settings.run_log_retention()
        self._numbers = itertools.count(1)
        self._topology_written_at: dict[str, float] = {}
        self._running: WeakSet[Run] = WeakSet()
        self._warned = self._hurried = False

    def hurry(self) -> None:
        """Write within moments, for whoever looks a run up as soon as it has ended."""
        if not self._hurried:
            self._hurried = True
            self._client.io.soon(self._client.io.loop.call_later, _SOON, self._write_early)

    async def tick(self, *, resync: bool) -> None:
        if resync:
            self._topology_written_at.clear()
            # While this process was out of touch, a reader may have marked its runs as failed.
            if runs := list(self._running):
                self._write(self._batch([], restated=runs))
        self.flush()

    def flush(self) -> None:
        while count := min(len(self._entries), _BATCH):
            try:
                self._write(self._batch([self._entries.popleft() for _ in range(count)]))
            except Exception as error:
                self._warn(error)

    def _write_early(self) -> None:
        self._hurried = False
        if not self._client.is_down:
            self.flush()

    def _write(self, batch: bytes) -> None:
        self._client.commands.run(scripts.APPEND, batch).add_done_callback(self._on_written)

    def _batch(
        self, entries: list[tuple[Run, dict[str, Any]]], restated: Iterable[Run] = ()
    ) -> bytes:
        now, keep = time.time(), self._retention["keep"]
        runs: dict[Run, dict[str, Any]] = {
            run: {"id": run.id, "events": [], "meta": run.meta} for run in restated
        }
        counters: dict[str, Counters] = defaultdict(Counters)
        graphs, failed = [], []
        for run, event in entries:
            text = to_json(event).decode()
            part = runs.get(run) or runs.setdefault(run, {"id": run.id, "events": []})
            part["events"].append(text)
            shape = run.topology
            if event["event"] in ("run-start", "run-end"):
                part["meta"] = run.meta
                if event["event"] == "run-start":
                    self._running.add(run)
                else:
                    self._running.discard(run)
                age = now - self._topology_written_at.get(shape.digest, 0)
                if age > min(_TOPOLOGY_EVERY, keep / 2):
                    self._topology_written_at[shape.digest] = now
                    graphs.append(
                        {"id": shape.graph_id, "digest": shape.digest, "json": shape.json}
                    )
            if "queue" in event:
                counters[event["queue"]].count(event)
            if "traceback" in event:
                cause = failures.cause_of(shape.graph_id, event)
                failed.append(
                    {"cause": cause, "run_id": run.id, "graph_id": shape.graph_id, "event": text}
                )
        return to_json(
            {
                "v": keys.RECORD_VERSION,
                "process": self._client.id,
                "number": next(self._numbers),
                "now": now,
                **self._retention,
                "runs": list(runs.values()),
                "graphs": graphs,
                "counters": {queue: dict(each) for queue, each in counters.items() if each},
                "failures": failed,
            }
        )

    def _on_written(self, written: asyncio.Future[Any]) -> None:
        if not written.cancelled() and (error := written.exception()) is not None:
            self._warn(error)

    def _warn(self, error: BaseException) -> None:
        if not self._warned:
            self._warned = True
            log.warning("Part of the run log could not be written (%s). Runs go on.", error)
