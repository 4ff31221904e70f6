"""The driver's half of a call: publishing it, and turning what comes back into events."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from redis.exceptions import OutOfMemoryError

from amaze.errors import AmazeGraphError, BrokerUnavailable, UnreadableMessage, WorkerLost
from amaze.redis import connection
from amaze.redis import scripts
from amaze.redis.client import TICK, InboxMessage, log
from amaze.driver.pending import Roster
from amaze.driver.deduplicator import FrameDeduplicator
from amaze.redis.blobs import digest_list
from amaze.protocol import codec
from amaze.protocol import frames
from amaze.protocol import message
from amaze.protocol import outcome
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame

MAX_DEATHS = 3


class Finished(NamedTuple):
    outcome: Payload


class Failed(NamedTuple):
    error: AmazeGraphError


class Orphan(NamedTuple):
    """A dead driver left a call for the same task. Answer with `adopt` or `replace`."""

    job: Payload
    ours: Payload


class Lost:
    """The attempt is over without an outcome. Answer with `publish`."""


class Withdrawn:
    """The cancelled call is not running, so no outcome will come."""


Event: TypeAlias = Frame | Finished | Failed | Orphan | Lost | Withdrawn


@dataclass(frozen=True, slots=True)
class CallOptions:
    queue: str
    priority: int
    worker_wait: float
    task: str
    """What a driver that resumes the thread would know this call by; empty if none could."""
    must_start: bool
    """Fail if no worker starts the call within `worker_wait`, even though there are some."""


class CallHandle:
    """One call, over all its attempts. `deliver` gets its events on the link's thread.

    The methods without an underscore are for any thread, apart from those in the last section.
    """

    def __init__(self, calls: "Calls", terms: CallOptions, deliver: Callable[[Event], None]) -> None:
        self.id = str(uuid.uuid4())
        self.terms = terms
        self.on_tick: Callable[[], None] | None = None
        self.began = time.monotonic()
        self.attempt = 0
        self.step = terms.priority
        self.queued_at: int | None = None
        """By Redis's clock. None while no attempt is under way."""
        self.worker: str | None = None
        self.held = False
        self.ticks_unclaimed = 0
        self.unserved_since: float | None = None
        self._calls = calls
        self._link = calls.link
        self._deliver = deliver
        self._job = Payload(b"")
        self._digests = ""
        self._orphan = ""
        self._deaths = 0
        self._claimed = 0.0
        self._expecting = False
        self._finished = False
        self._started = False
        self._sieve: FrameDeduplicator | None = None
        self._work: asyncio.Future[Any] | None = None

    def seconds_running(self) -> float | None:
        """For how long a worker has had the attempt. None if the watch has yet to look."""
        if self.worker:
            return time.monotonic() - self._claimed
        looked = self.unserved_since is not None or time.monotonic() - self.began > 2 * TICK
        return 0 if looked else None

    def publish(self, job: Payload) -> None:
        """Start the next attempt."""
        self._job = job
        self._publish(self.attempt + 1, look=self.attempt == 0)

    def replace(self) -> None:
        self._publish(1, look=False)

    def adopt(self) -> None:
        self._link.soon(self._begin, self._adopt)

    def tell(self, frame: Frame, attempt: int) -> None:
        self._link.soon(self._tell, frame, attempt)

    def cancel(self) -> None:
        self._link.soon(self._begin, self._cancel)

    def release(self) -> None:
        """Forget the call, and stop it if it has not ended."""
        # Both lead to the run's state, which should not live on until the next flush.
        self._deliver, self.on_tick = lambda event: None, None
        if self._finished and not self._digests.strip():
            self._calls.finished.append(self.id)  # Not worth waking the link's thread for.
        else:
            self._link.soon(self._release)

    def _publish(self, attempt: int, *, look: bool) -> None:
        # Built on the caller's thread, where the receivers of Celery's signals find its context.
        text = message.build(self.id, self.terms.queue, attempt, self.step)
        self._link.soon(self._queue, attempt, text, look)

    def _begin(self, work: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
        self._follow(self._link.spawn(work(*args)))

    def _follow(self, work: asyncio.Future[Any]) -> None:
        """Make `work` the one thing that the call waits for in Redis."""
        if self._work:
            self._work.cancel()
        self._work = work
        work.add_done_callback(self._check)

    def _check(self, work: asyncio.Future[Any]) -> None:
        if work.cancelled() or (error := work.exception()) is None:
            return
        if isinstance(error, OutOfMemoryError):
            error = BrokerUnavailable(
                f"The broker at {self._link.address} is full and refused a call to "
                f"{self.terms.queue}. Raise its maxmemory, or send less at once."
            )
        if not isinstance(error, AmazeGraphError):
            error = connection.unavailable(self._link.address, error)
        self.fail(error)

    def _queue(self, attempt: int, text: bytes, look: bool) -> None:
        self._calls.by_id[self.id] = self
        self.attempt, self.worker, self.held, self.ticks_unclaimed = attempt, None, False, 0
        self._started, self._sieve, self._expecting = False, None, True
        self.unserved_since = None
        if self._job.shared:
            self._digests += f" {digest_list(self._job)}"
            self._begin(self._store_and_push, text, look)
        else:
            self._push(text, look)

    async def _store_and_push(self, text: bytes, look: bool) -> None:
        await self._calls.values.store(self.id, self._job)
        self._work = None
        self._push(text, look)

    def _push(self, text: bytes, look: bool) -> None:
        # One call can kill a worker with many bystanders, so it is blamed only when it ran alone.
        alone = self._deaths >= MAX_DEATHS - 1
        pushed = self._link.run(
            scripts.PUBLISH,
            *(self.id, self.attempt, self.terms.queue, self.step, text, self._job.head),
            *(digest_list(self._job), self.terms.task, int(alone), int(look)),
        )
        self._follow(pushed)
        pushed.add_done_callback(self._on_pushed)

    def _on_pushed(self, pushed: asyncio.Future[Any]) -> None:
        # Notices come on another connection, so the call may have moved on already.
        if pushed is not self._work or not self._expecting or pushed.cancelled():
            return
        if pushed.exception() is not None:
            return
        if isinstance(reply := pushed.result(), int):
            self.queued_at, self._job = reply, Payload(b"")
        elif isinstance(reply, list):
            self._orphan = reply[0].decode()
            self._begin(self._fetch_orphan, reply[1])

    async def _fetch_orphan(self, head: bytes) -> None:
        self._deliver(Orphan(await self._calls.values.fetch(head), self._job))

    async def _adopt(self) -> None:
        adopted = await self._link.run(scripts.ADOPT, self._orphan)
        if not adopted:
            self.replace()
            return
        self._change_id(self._orphan)
        self.attempt, self.step, self.queued_at = adopted
        # Frames that came before we knew the id are requests that the worker will now repeat.
        await self.inspect("resync")

    def _change_id(self, new: str) -> None:
        self._calls.forget(self.id, self._digests, urgently=False)
        self.id, self._digests = new, ""
        self._calls.by_id[new] = self

    async def _cancel(self) -> None:
        if not await self._link.run(scripts.CANCEL, self.id):
            self._end(Withdrawn())

    def _release(self) -> None:
        if self._work:
            self._work.cancel()
        self._calls.forget(self.id, self._digests, urgently=not self._finished)

    def _tell(self, frame: Frame, attempt: int) -> None:
        if attempt == self.attempt:
            if self._sieve:
                self._sieve.keep_reply(frame)
            self._link.run(scripts.TELL, self.id, attempt, frames.pack([frame]))

    def _end(self, event: Event) -> None:
        self.queued_at, self._expecting = None, False
        self._deliver(event)

    def _on_frames(self, notice: InboxMessage) -> None:
        self._sieve = self._sieve or FrameDeduplicator()
        fresh, replies = self._sieve.sift(notice.detail, notice.data)
        for reply in replies:
            self._tell(reply, self.attempt)
        for frame in fresh:
            self._started |= frame.op == frames.STARTED
            self._deliver(frame)

    def _on_outcome(self, head: bytes) -> None:
        self.queued_at, self._expecting = None, False
        if self._work:
            # If its reply was lost, a reconnect could publish the call anew after its release.
            self._work.cancel()
        if codec.is_whole(head):
            self._finish(Payload(head))
        else:
            self._begin(self._fetch_outcome, head)

    async def _fetch_outcome(self, head: bytes) -> None:
        parcel = await self._calls.values.fetch(head)
        self._digests += f" {digest_list(parcel)}"
        self._finish(parcel)

    def _finish(self, parcel: Payload) -> None:
        self._job, self._finished = Payload(b""), True
        self._end(Finished(parcel))

    def _on_death(self) -> None:
        self._deaths += 1
        if self._deaths < MAX_DEATHS or not self._started:
            log.warning("A worker of %s died. Its call %s starts again.", self.terms.queue, self.id)
            self._end(Lost())
        else:
            self.fail(
                WorkerLost(
                    f"{self._deaths} workers died while running one call to {self.terms.queue}, "
                    "the last with no other call running. Look in their logs for a crash, and "
                    "check whether they ran out of memory."
                )
            )

    # For the watch, on the link's thread.

    def inspect(self, purpose: str) -> asyncio.Future[Any]:
        return self._link.run(scripts.INSPECT, self.id, self.attempt, purpose)

    def fail(self, error: AmazeGraphError) -> None:
        if self._work:
            self._work.cancel()
        self._end(Failed(error))

    def receive(self, notice: InboxMessage) -> None:
        if notice.kind == "revoked":
            self.fail(AmazeGraphError(f"The call {self.id} to {self.terms.queue} was revoked."))
        if notice.attempt != self.attempt or not self._expecting:
            return
        match notice.kind:
            case "outcome":
                self._on_outcome(notice.data)
            case "frames":
                self._on_frames(notice)
            case "stored":
                self._on_outcome(outcome.head_in(notice.data))
            case "claimed":
                self.worker, self.held = notice.detail, False
                self._claimed = time.monotonic() - int(notice.data) / 1000
            case "held" | "queued":
                self.worker, self.held, self.ticks_unclaimed = None, notice.kind == "held", 0
            case "lost":
                self._on_death()
            case "missing":
                self._end(Lost())
            case "adopted":
                self._change_id(str(uuid.uuid4()))
                self._end(Lost())
            case "blocked":
                self.fail(
                    BrokerUnavailable(
                        f"The key of the queue {self.terms.queue} at {self._link.address} is not "
                        "a list. Delete it, or give AmazeGraph a database of its own."
                    )
                )
            case "rejected":
                self.fail(UnreadableMessage(notice.detail))


Calls: TypeAlias = Roster[CallHandle]
