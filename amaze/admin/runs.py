"""Finds runs, and reads or adds to their events.

Reading writes nothing, so the run of a dead driver is shown as failed before the log says so.
"""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json

from amaze import settings
from amaze.admin import liveness
from amaze.admin.liveness import LostRun, Whereabouts
from amaze.admin.search import RunSearch
from amaze.protocol import keys, records
from amaze.protocol.run import call_id
from amaze.redis import clock, scripts
from amaze.runlog.lost import ENDING

STATUSES = ("running", "interrupted", "failed", "cancelled", "done")
UNANSWERED = "unanswered"
"""As a filter's status: the interrupted runs that no other has followed on their thread."""

Event = dict[str, Any]

_STRIDE = 2000
_MOST_LOOKED_AT = 10_000


@dataclass(frozen=True)
class Run:
    run_id: str
    graph_id: str
    trace_id: str
    status: str
    started_at: float
    ended_at: float | None
    thread_id: str | None
    error: str | None = None
    error_kind: str | None = None
    question: list[Any] | None = None
    """The values of the interrupts that stopped it."""
    resumed_by: str | None = None
    topology: str | None = None
    resumes: str | None = None
    """The run that had stopped on the thread, and that this one went on from."""
    superseded_by: str | None = None
    """The run that gave the thread a new input while this one's question was open."""
    driver_died: bool = False
    can_cancel: bool = False
    cancel_asked_at: float | None = None
    is_durable: bool = False
    build: str | None = None


class Cursor(NamedTuple):
    """A place in the list of runs, which stays put while new runs begin."""

    started_at: float
    run_id: str


class Runs:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._search = RunSearch(client)

    def get(self, run_id: str) -> Run | None:
        lost = liveness.lost_runs(self._client, run_id)
        return _run(run_id, self._client.hgetall(keys.RUN + run_id), lost.get(run_id))

    def counts(self) -> dict[str, int]:
        counts = {status: self._client.zcard(keys.RUNS_BY_STATUS + status) for status in STATUSES}
        lost = min(len(liveness.lost_runs(self._client)), counts["running"])
        return counts | {"running": counts["running"] - lost, "failed": counts["failed"] + lost}

    def count_unanswered(self) -> int:
        return int(self._client.zcard(keys.UNANSWERED_RUNS))

    def page(
        self,
        size: int,
        *,
        status: str = "",
        graph: str = "",
        thread: str = "",
        before: Cursor | None = None,
    ) -> tuple[list[Run], Cursor | None]:
        """The newest runs that match, and where older ones begin, if there can be any.

        A page comes up short when its filters rule out thousands of runs in a row.
        """
        lost = liveness.lost_runs(self._client)
        filters = {
            keys.RUNS_BY_STATUS: status,
            keys.RUNS_BY_GRAPH: graph,
            keys.RUNS_BY_THREAD: thread,
        }
        indexes = [prefix + value for prefix, value in filters.items() if value]
        if status == UNANSWERED:
            indexes[0] = keys.UNANSWERED_RUNS
        narrowest, *others = sorted(indexes or [keys.RUNS], key=self._client.zcard)
        failed = keys.RUNS_BY_STATUS + "failed"
        stride = _STRIDE if others or (lost and status == "running") else size + 1
        found: list[Cursor] = []
        for _ in range(_MOST_LOOKED_AT // _STRIDE):
            places = self._places(narrowest, before, stride)
            if narrowest == failed:
                more = {Cursor(run.started_at, run_id) for run_id, run in lost.items()}
                more = {place for place in more if before is None or place < before}
                places = sorted(more.union(places), reverse=True)[:stride]
            before = places[-1] if len(places) == stride else None
            for index in others:
                scores = places and self._client.zmscore(index, [each.run_id for each in places])
                places = [
                    place
                    for place, score in zip(places, scores, strict=True)
                    if score or (index == failed and place.run_id in lost)
                ]
            found += [each for each in places if status != "running" or each.run_id not in lost]
            if len(found) > size or before is None:
                break
        if len(found) > size:
            found, before = found[:size], found[size - 1]
        runs = self._read([place.run_id for place in found], lost)
        # A driver of the first release resumes a run without taking it out of that index.
        return [run for run in runs if status != UNANSWERED or not run.resumed_by], before

    def find(self, text: str, most: int) -> list[Run]:
        """The run with this id, or else the newest with this short id or this trace id."""
        if run := self.get(text) or self.get(text := text.strip()):
            return [run]
        ids = self._search.ending_in(text) or self._search.in_trace(text)
        return self._read(ids[:most], liveness.lost_runs(self._client))

    def thread_meant_by(self, text: str) -> str:
        """The thread whose id this is: as it stands, without spaces around it, or in short."""
        for thread in (text, text.strip()):
            if not thread or self._client.exists(keys.RUNS_BY_THREAD + thread):
                return thread
        runs = self._read(self._search.on_thread_ending_in(thread)[:1], {})
        return next((run.thread_id for run in runs if run.thread_id), thread)

    def awaited_queues(self, run_id: str, latest: int) -> set[str]:
        """The queues of the calls that the run began in its `latest` events, and has not ended."""
        entries = self._client.xrevrange(keys.EVENTS + run_id, count=latest)
        events = [from_json(fields["json"]) for _, fields in entries]
        ended = {e.get("task") for e in events if e["event"] not in ("node-enter", "node-adopt")}
        return {e["queue"] for e in events if "queue" in e and e.get("task") not in ended}

    def cancel(self, run_id: str) -> bool:
        """Ask the run's driver or worker to cancel it. False if there is nothing to cancel."""
        if liveness.lost_runs(self._client, run_id):
            return False
        return bool(scripts.ASK_TO_CANCEL.evaluate(self._client, run_id, call_id(run_id)))

    def events(self, run_id: str) -> list[Event]:
        """The run's stored events, each with its `id`, in the order in which they happened."""
        self._client.set_response_callback("XRANGE", lambda reply, **_: reply)
        entries = self._client.execute_command("XRANGE", keys.EVENTS + run_id, "-", "+")
        events: list[Event] = from_json(f"[{','.join(fields[1] for _, fields in entries)}]")
        events = [records.unseal(event, run_id) for event in events]
        for event, (entry_id, _) in zip(events, entries, strict=True):
            event["id"] = entry_id
        if lost := liveness.lost_runs(self._client, run_id).get(run_id):
            events.append({**ENDING, "ts": lost.ended_at, "id": f"{lost.ended_at * 1000:.0f}-0"})
        has_several_writers = any("path" in event or "attempt" in event for event in events)
        return _in_order(events) if has_several_writers else events

    def append(self, run_id: str, event: Event) -> str:
        """Add an event from outside, to a new run if need be, and return its id."""
        now = clock.now(self._client)
        event = {**event, "ts": now}
        stored = self._client.hgetall(keys.RUN + run_id)
        meta = stored or {
            "v": str(keys.RECORD_VERSION),
            "graph_id": event.get("graph_id", ""),
            "trace_id": event.get("trace_id") or uuid.uuid4().hex,
            "started_at": repr(now),
            "status": "running",
        }
        if event["event"] == "run-end":
            status = event["status"] if event.get("status") in STATUSES[1:] else "done"
            error = {key: event[key] for key in ("error", "error_kind") if key in event}
            meta = records.unseal(meta, run_id) | error | {"status": status, "ended_at": repr(now)}
        run = {"id": run_id, "events": [json.dumps(records.seal(event, run_id))]}
        runs = [run if meta is stored else run | {"meta": records.seal(meta, run_id)}]
        batch = {"now": now, "runs": runs, "graphs": [], "counters": {}, "failures": []}
        batch |= settings.run_log_retention()
        return str(scripts.APPEND.evaluate(self._client, json.dumps(batch)))

    def whereabouts(self, call_ids: Sequence[str]) -> dict[str, Whereabouts]:
        return liveness.whereabouts(self._client, call_ids)

    def _read(self, ids: list[str], lost: dict[str, LostRun]) -> list[Run]:
        pipeline = self._client.pipeline(transaction=False)
        for run_id in ids:
            pipeline.hgetall(keys.RUN + run_id)
        return [run for run in map(_run, ids, pipeline.execute(), map(lost.get, ids)) if run]

    def _places(self, index: str, before: Cursor | None, count: int) -> list[Cursor]:
        top, skip = "+inf", 0
        if before:
            top = repr(before.started_at)
            skip = sum(
                each >= before.run_id for each in self._client.zrangebyscore(index, top, top)
            )
        rows = self._client.zrevrangebyscore(index, top, "-inf", skip, count, withscores=True)
        return [Cursor(started_at, run_id) for run_id, started_at in rows]


def _run(run_id: str, meta: dict[str, str], lost: LostRun | None) -> Run | None:
    if meta.get("v") != str(keys.RECORD_VERSION):
        return None
    meta = records.unseal(meta, run_id)
    if lost and meta["status"] == "running":
        meta = meta | ENDING | {"ended_at": repr(lost.ended_at), "lost": ""}
    return Run(
        run_id,
        meta["graph_id"],
        meta["trace_id"],
        meta["status"],
        float(meta["started_at"]),
        float(meta["ended_at"]) if "ended_at" in meta else None,
        meta.get("thread_id"),
        meta.get("error"),
        meta.get("error_kind"),
        json.loads(meta["question"]) if "question" in meta else None,
        meta.get("resumed_by"),
        meta.get("topology"),
        meta.get("resumes"),
        meta.get("superseded_by") if meta["status"] == "interrupted" else None,
        "lost" in meta,
        "can_cancel" in meta and meta["status"] == "running",
        float(meta["cancel_asked_at"]) if "cancel_asked_at" in meta else None,
        "attempt" in meta,
        meta.get("build"),
    )


def _in_order(events: list[Event]) -> list[Event]:
    """Each process writes batches of its own, and one of the first release by its own clock."""
    edges = [event for event in events if event["event"] in ("run-start", "run-end")]
    first = edges[0]["ts"] if edges and edges[0]["event"] == "run-start" else 0
    last = edges[-1]["ts"] if edges and edges[-1]["event"] == "run-end" else float("inf")

    def place(event: Event) -> tuple[float, int]:
        moment = min(max(event["ts"], first), last) if "path" in event else event["ts"]
        return moment, {"run-start": 0, "run-end": 2}.get(event["event"], 1)

    return sorted(events, key=place)
