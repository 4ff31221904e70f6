"""Gathers a process's run log, and writes it in batches on the I/O thread."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from pydantic_core import from_json, to_json

from amaze import settings
from amaze.protocol import keys
from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.periodic import PeriodicTask
from amaze.runlog import failures
from amaze.runlog.backlog import Backlog
from amaze.runlog.counters import Counters
from amaze.runlog.lost import LostRunSweeper
from amaze.runlog.topology import Topology
from amaze.settings import log

BACKLOG_BYTES = 64 * 2**20
_BATCH_BYTES = 256 * 1024
_MOST_UNANSWERED = 2
"""Batches. Calls share the connection, and while Redis is slow, events wait in the backlog."""
_SOON = 0.05
_TOPOLOGY_EVERY = 60


@dataclass(eq=False, slots=True, weakref_slot=True)
class Run:
    id: str
    """Empty for a call outside any recorded run, which is only counted."""
    topology: Topology
    meta: dict[str, str] = field(default_factory=dict)
    """Empty in a worker, which only adds events to its driver's run."""


class RunLogWriter(PeriodicTask):
    """`add` is for any thread. Past `BACKLOG_BYTES` of unwritten events, the oldest are dropped."""

    def __init__(self, client: BrokerClient) -> None:
        self._client = client
        self._backlog: Backlog[Run] = Backlog(BACKLOG_BYTES)
        self._sweeper = LostRunSweeper(client)
        self._unanswered = 0
        self._retention = settings.run_log_retention()
        self._numbers = itertools.count(1)
        self._topology_written_at: dict[str, float] = {}
        self._running: WeakSet[Run] = WeakSet()
        self._warned = self._hurried = self._is_behind = False

    def add(self, run: Run, event: dict[str, Any]) -> None:
        try:
            if not self._backlog.add(run, to_json(event)):
                self._warn(f"more than {BACKLOG_BYTES / 2**20:g} MB of it waited for the broker")
        except ValueError as error:
            self._warn(error)

    def hurry(self) -> None:
        """Write within moments, for whoever looks a run up as soon as it has ended."""
        if not self._hurried:
            self._hurried = True
            self._client.io.soon(self._client.io.loop.call_later, _SOON, self._write_early)

    async def tick(self, *, resync: bool) -> None:
        if resync:
            self._topology_written_at.clear()
            # While this process was out of touch, another may have marked its runs as failed.
            if runs := list(self._running):
                self._write(self._batch([], restated=runs))
        self._write_some()
        self._sweeper.sweep_if_due()

    def flush(self) -> None:
        while self._backlog:
            self._write_oldest()

    def _write_early(self) -> None:
        self._hurried = False
        if not self._client.is_down:
            self._write_some()

    def _write_some(self) -> None:
        while self._backlog and self._unanswered < _MOST_UNANSWERED:
            self._write_oldest()
        self._is_behind = bool(self._backlog)

    def _write_oldest(self) -> None:
        try:
            self._write(self._batch(self._backlog.take(_BATCH_BYTES)))
        except Exception as error:
            self._warn(error)

    def _write(self, batch: bytes) -> None:
        self._client.commands.run(scripts.APPEND, batch).add_done_callback(self._on_written)
        self._unanswered += 1

    def _batch(self, entries: list[tuple[Run, bytes]], restated: Iterable[Run] = ()) -> bytes:
        now, keep = time.time(), self._retention["keep"]
        runs: dict[Run, dict[str, Any]] = {
            run: {"id": run.id, "events": [], "meta": run.meta} for run in restated
        }
        counters: dict[str, Counters] = defaultdict(Counters)
        graphs, failed = [], []
        for run, data in entries:
            text, event = data.decode(), from_json(data)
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
                "runs": [part for part in runs.values() if part["id"]],
                "graphs": graphs,
                "counters": {queue: dict(each) for queue, each in counters.items() if each},
                "failures": failed,
            }
        )

    def _on_written(self, written: asyncio.Future[Any]) -> None:
        self._unanswered -= 1
        if not written.cancelled() and (error := written.exception()) is not None:
            self._warn(error)
        if self._is_behind:
            self._write_some()

    def _warn(self, reason: object) -> None:
        if not self._warned:
            self._warned = True
            log.warning("Part of the run log could not be written (%s). Runs go on.", reason)
