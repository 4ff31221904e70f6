"""The worker's half of a call: claiming it, talking to its driver and storing its outcome."""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from amaze.redis import scripts
from amaze.redis.client import TICK, PeriodicTask, Link, InboxMessage
from amaze.redis.blobs import BlobStore, digest_list
from amaze.protocol import frames
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame
from amaze.protocol.limits import Limits
from amaze.protocol.outcome import Outcome

_SHORTEST_ADMIT_DELAY = 0.02
_GATHER = 0.003


class ClaimedJob(NamedTuple):
    job: Payload
    alone: bool


class Claimant:
    """What a claim tells the attempt that holds it, on the link's thread."""

    def on_frame(self, frame: Frame) -> None:
        """The driver has sent a reply or an order."""

    def on_resync(self) -> None:
        """The driver is new, or may have missed requests."""

    def on_cancel(self) -> None:
        """The driver wants the call to stop, and waits for it to clean up."""

    def on_drop(self) -> None:
        """Nobody listens to this attempt any longer."""


class Claim:
    """One delivery of a call. `send` and `close` are for any thread, the rest for the link's."""

    def __init__(
        self, claims: "Claims", queue: str, call_id: str, attempt: int, claimant: Claimant
    ) -> None:
        self.queue = queue
        self.call_id = call_id
        self.token = claims.next_token()
        self.driver = ""
        """Empty unless the claim stands."""
        self.granted = False
        self.ticket: ClaimedJob | None = None
        self._claims = claims
        self._link = claims.link
        self._attempt = attempt
        self._claimant = claimant
        self._unsent: deque[Frame] = deque()
        self._flushing = False
        self._gathering: asyncio.TimerHandle | None = None
        self._limited = False
        self._batches = 0
        self._pinned = False

    def send(self, frame: Frame, *, pin: bool = False) -> None:
        """Send a frame. With `pin`, the call can no longer be adopted by another driver."""
        self._pinned |= pin
        self._unsent.append(frame)
        if not self._flushing or frame.request:
            self._flushing = True
            self._link.soon(self._flush_and_gather)

    def close(self) -> None:
        """Give up the claim's place under the node's limits."""
        self._claimant = Claimant()  # It refers to us, and is freed sooner without a cycle.
        if self.driver or self._limited:
            self._link.soon(self._claims.remove, self)
        else:
            self._claims.remove(self)

    def acquire(self, limits: Limits) -> asyncio.Future[Any]:
        """Once the future is done, `ticket` is set if the claim was granted."""
        self._claims.add(self, limits)
        self._limited = any(limits)
        claimed = self._link.run(
            scripts.CLAIM, self.call_id, self._attempt, self.token, self.queue, *limits
        )
        claimed.add_done_callback(self._on_claimed)
        return claimed

    async def confirm(self) -> None:
        """Wait until Redis has all that was sent."""
        if sent := self.flush(always=True):
            await sent

    def finish(self, outcome: Outcome) -> Awaitable[Any]:
        """Store the outcome. The result tells whether it counts."""
        self.flush()
        if outcome.parcel.shared or not self.driver:
            return self._finish_with_values(outcome)
        return self._finish(outcome)

    async def _finish_with_values(self, outcome: Outcome) -> Any:
        if not self.driver:
            return False
        await self._claims.values.store(self.call_id, outcome.parcel)
        return await self._finish(outcome)

    def _finish(self, outcome: Outcome) -> asyncio.Future[Any]:
        stored = self._link.run(
            scripts.FINISH,
            *self._identity(),
            *(outcome.kind, outcome.celery_result(self.call_id)),
            *(outcome.parcel.head, digest_list(outcome.parcel)),
        )
        self.driver = ""
        return stored

    def _on_claimed(self, claimed: asyncio.Future[Any]) -> None:
        if claimed.exception() is None and len(reply := claimed.result()) > 1:
            _, driver, alone, job = reply
            self.driver, self.granted = driver.decode(), True
            self.ticket = ClaimedJob(Payload(job), bool(alone))

    def _flush_and_gather(self) -> None:
        """The first token leaves at once. Those close behind it leave together."""
        if not self._unsent:
            self._flushing = False
        if self.flush() and not self._gathering:
            self._gathering = self._link.loop.call_later(_GATHER, self._end_gathering)

    def _end_gathering(self) -> None:
        self._gathering = None
        self._flush_and_gather()

    def flush(self, *, always: bool = False) -> asyncio.Future[Any] | None:
        """Send the frames that have gathered. Even an empty batch asserts the claim."""
        batch = [self._unsent.popleft() for _ in range(len(self._unsent))]
        if not self.driver or not (batch or always):
            return None
        self._batches += 1
        data = frames.pack(batch) if batch else b""
        sent = self._link.run(
            scripts.SEND, *self._identity(), self._batches, data, int(self._pinned)
        )
        sent.add_done_callback(self._on_sent)
        return sent

    def receive(self, notice: InboxMessage) -> None:
        match notice.kind:
            case "frames":
                for frame in frames.unpack(notice.data):
                    self._claimant.on_frame(frame)
            case "resync":
                self._claimant.on_resync()
                self.flush(always=True)
            case "cancel":
                self._claimant.on_cancel()
            case "drop":
                self._drop()

    def _identity(self) -> tuple[str, int, str, str]:
        return self.call_id, self._attempt, self.token, self.driver

    def _on_sent(self, sent: asyncio.Future[Any]) -> None:
        if self.driver and not sent.cancelled():
            if driver := sent.result():
                self.driver = driver.decode()
            else:
                self._drop()

    def _drop(self) -> None:
        self.driver = ""
        self._claimant.on_drop()


class Claims(PeriodicTask):
    """The calls that a process runs for one broker, and the upkeep of their nodes' limits."""

    def __init__(self, link: Link, values: BlobStore) -> None:
        self.link = link
        self.values = values
        self._by_token: dict[str, Claim] = {}
        self._limited: dict[str, Limits] = {}
        self._admit_timers: dict[str, asyncio.TimerHandle] = {}
        self._dead_drivers: set[str] = set()
        numbers = itertools.count(1)
        self.next_token: Callable[[], str] = lambda: f"{link.id}:{next(numbers)}"

    def uphold(self, queue: str, limits: Limits) -> None:
        """From now on, let in the calls that `limits` held back."""
        if any(limits):
            self._limited[queue] = limits

    def revoke(self, call_id: str, *, terminate: bool) -> None:
        """From any thread, end a call that waits, or with `terminate` one that any worker runs."""
        encoded = call_id.encode(errors="replace")  # Typed at a terminal, it may not be UTF-8.
        self.link.soon(self.link.run, scripts.REVOKE, encoded, int(terminate))

    def add(self, claim: Claim, limits: Limits) -> None:
        self._by_token[claim.token] = claim
        self.uphold(claim.queue, limits)

    def remove(self, claim: Claim) -> None:
        self._by_token.pop(claim.token, None)
        if claim.driver:  # It ended without an outcome.
            self.link.run(scripts.DISOWN, claim.call_id, claim.token)
        if claim.queue in self._limited and claim.granted:
            self._admit(claim.queue)

    def receive(self, to: str, notice: InboxMessage) -> None:
        if claim := self._by_token.get(to):
            claim.receive(notice)
        elif notice.kind == "resync":
            self.link.run(scripts.DISOWN, notice.detail, to)

    async def tick(self, *, resync: bool) -> None:
        for queue in self._limited:
            self._admit(queue)
        claims = [claim for claim in list(self._by_token.values()) if claim.driver]
        if not claims:
            return
        if resync:
            for claim in claims:
                claim.flush(always=True)
        drivers = list({claim.driver for claim in claims})
        suspects = [claim.call_id for claim in claims if claim.driver in self._dead_drivers]
        dead = await self.link.run(scripts.ORPHANS, json.dumps(drivers), json.dumps(suspects))
        self._dead_drivers = {driver.decode() for driver in dead}

    def _admit(self, queue: str) -> None:
        tokens = [claim.token for claim in list(self._by_token.values()) if claim.queue == queue]
        admitted = self.link.run(scripts.ADMIT, queue, *self._limited[queue], *tokens)
        admitted.add_done_callback(lambda _: self._admit_later(queue, admitted.result()))

    def _admit_later(self, queue: str, wait_ms: int | None) -> None:
        if timer := self._admit_timers.pop(queue, None):
            timer.cancel()
        if wait_ms is not None and wait_ms / 1000 < TICK:
            delay = max(wait_ms / 1000, _SHORTEST_ADMIT_DELAY)
            self._admit_timers[queue] = self.link.loop.call_later(delay, self._admit, queue)
