"""Gathers a process's run log, and writes it in batches on the link's thread."""

import asyncio
import atexit
import contextlib
import itertools
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from pydantic_core import to_json

from amaze.runlog import failures
from amaze.runlog import format as keys
from amaze.runlog.counters import Tally
from amaze.runlog.topology import Topology
from amaze.redis.client import PeriodicTask, Link, Outage, log

_BACKLOG = 200_000
_BATCH = 1000
_SOON = 0.05
_TOPOLOGY_EVERY = 60
_APPEND = keys.script("append")


@dataclass(eq=False, slots=True, weakref_slot=True)
class Run:
    id: str
    topology: Topology
    meta: dict[str, str] = field(default_factory=dict)
    """Empty in a worker, which only adds events to its driver's run."""


class RunLogWriter(PeriodicTask):
    """`add` is for any thread. Past `_BACKLOG` unwritten events, the oldest are dropped."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._entries: deque[tuple[Run, dict[str, Any]]] = deque(maxlen=_BACKLOG)
        self.add = self._entries.append
        self._retention = keys.retention()
        self._numbers = itertools.count(1)
        self._drawn: dict[str, float] = {}
        self._running: WeakSet[Run] = WeakSet()
        self._down = self._warned = self._hurried = False

    def hurry(self) -> None:
        """Write within moments, for whoever looks a run up as soon as it has ended."""
        if not self._hurried:
            self._hurried = True
            self._link.soon(self._link.loop.call_later, _SOON, self._write_early)

    def flush(self, timeout: float = 5) -> None:
        """From another thread, wait until all is written, unless the broker is out of reach."""
        with contextlib.suppress(RuntimeError):  # The link has closed.
            if not self._link.loop.is_closed():
                written, end = self._link.submit(self._write_all()), time.monotonic() + timeout
                while not (written.done() or self._down) and time.monotonic() < end:
                    time.sleep(0.002)

    async def tick(self, *, resync: bool) -> None:
        self._down = False
        if resync:
            self._drawn.clear()
            self._restate()
        self._write_batches()

    def unreachable(self, outage: Outage) -> None:
        self._down = True

    def _restate(self) -> None:
        """While we were out of touch, a reader may have marked our runs as failed."""
        if runs := list(self._running):
            self._write(self._batch([], restated=runs))

    def _write(self, batch: bytes) -> None:
        self._link.execute("EVAL", _APPEND, 0, batch).add_done_callback(self._on_written)

    def _write_early(self) -> None:
        self._hurried = False
        if not self._down:
            self._write_batches()

    async def _write_all(self) -> None:
        self._write_batches()
        await self._link.execute("PING")

    def _write_batches(self) -> None:
        while count := min(len(self._entries), _BATCH):
            try:
                self._write(self._batch([self._entries.popleft() for _ in range(count)]))
            except Exception as error:
                self._warn(error)

    def _batch(
        self, entries: list[tuple[Run, dict[str, Any]]], restated: Iterable[Run] = ()
    ) -> bytes:
        now, keep = time.time(), self._retention["keep"]
        runs: dict[Run, dict[str, Any]] = {
            run: {"id": run.id, "events": [], "meta": run.meta} for run in restated
        }
        tallies: dict[str, Tally] = defaultdict(Tally)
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
                if now - self._drawn.get(shape.digest, 0) > min(_TOPOLOGY_EVERY, keep / 2):
                    self._drawn[shape.digest] = now
                    graphs.append(
                        {"id": shape.graph_id, "digest": shape.digest, "json": shape.json}
                    )
            if "queue" in event:
                tallies[event["queue"]].count(event)
            if "traceback" in event:
                cause = failures.cause_of(shape.graph_id, event)
                failed.append(
                    {"cause": cause, "run_id": run.id, "graph_id": shape.graph_id, "event": text}
                )
        return to_json(
            {
                "v": keys.VERSION,
                "process": self._link.id,
                "number": next(self._numbers),
                "now": now,
                **self._retention,
                "runs": list(runs.values()),
                "graphs": graphs,
                "tallies": {queue: dict(tally) for queue, tally in tallies.items() if tally},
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


# A link keeps its journal alive, as one of its duties.
_journals: WeakValueDictionary[str, RunLogWriter] = WeakValueDictionary()
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
os.register_at_fork(after_in_child=_journals.clear)


def on(link: Link) -> RunLogWriter:
    if (journal := _journals.get(link.id)) is None:
        fresh = RunLogWriter(link)
        with _lock:
            journal = _journals.setdefault(link.id, fresh)
        if journal is fresh:
            link.add_duties(journal)
            # The last hook runs first, and this one must run before the one that closes links.
            atexit.unregister(flush_all)
            atexit.register(flush_all)
    return journal


def flush_all() -> None:
    for journal in list(_journals.values()):
        journal.flush()
