"""One attempt at a call: claim it, run its handler, and store the outcome."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from redis.exceptions import ResponseError

from amaze.handlers import current
from amaze.worker.langgraph import execution
from amaze.handlers.current import CallInfo
from amaze.worker.langgraph.execution import Execution
from amaze.worker.langgraph.handler import Handler
from amaze.worker.rpc import RpcClient, Channel
from amaze.errors import AmazeGraphError, BrokerUnavailable
from amaze.worker.claim import Claim, Claimant, ClaimedJob
from amaze.redis.clients import Station
from amaze.protocol import codec
from amaze.protocol import frames
from amaze.protocol.frames import Frame
from amaze.protocol.limits import Limits
from amaze.protocol.outcome import Outcome
from amaze.protocol.codec.blobs import Blob
from amaze.worker.celery import pool
from amaze.worker.slots import Slots

T = TypeVar("T")


@dataclass(frozen=True)
class ServedQueue:
    """A node as one worker serves it."""

    handler: Handler
    limits: Limits
    worker: str
    queues: frozenset[str]
    """All that this worker serves."""
    slots: Slots | None
    """None where the pool gives each call a process or thread, which it cannot lend."""
    cache: tuple[str, float] | None
    """The version and the seconds under which the driver may keep an outcome."""
    surroundings: Callable[[dict[str, Any], Any], AbstractContextManager[object]]
    """Wraps the handler, given its job and its callbacks."""


class Attempt(Claimant):
    def __init__(self, post: ServedQueue, station: Station, call_id: str, number: int) -> None:
        self.info = CallInfo(number, call_id, post.worker)
        self.upstream = post.queues
        self._post = post
        self._station = station
        self._claim = Claim(station.claims, post.handler.queue, call_id, number, self)
        self._exchange = RpcClient(self._claim.send, post.handler.queue)
        self._execution: Execution | None = None
        self._large_values: list[Blob] = []
        """Other calls that were sent the same reuse them, for as long as we hold them."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._cleared: Slots | None = None
        self._stopped = False
        self._timed = False

    @property
    def granted(self) -> bool:
        return self._claim.granted

    def acquire(self) -> asyncio.Future[Any]:
        """On the link's thread. `run` does this, unless it has been done."""
        return self._claim.acquire(self._post.limits)

    def abandon(self) -> None:
        """Give up the attempt, unless it has been run."""
        if self._loop is None:
            self._claim.close()

    async def run(self) -> Outcome | None:
        """The outcome, or None if the message was stale or another attempt took over."""
        self._loop, self._thread = asyncio.get_running_loop(), threading.current_thread()
        busy: set[Future[Any]] = set()
        pool.threads.set(busy)
        current.running.set(self)
        try:
            if not self._claim.granted:
                await self._on_link(self.acquire)
            ticket, self._claim.ticket = self._claim.ticket, None
            if ticket is None:
                return None
            if ticket.alone:
                await self._begin_alone()
            try:
                result = await self._execute(ticket)
            except Exception as error:
                # Without an outcome, the driver would publish the call again without end.
                result = execution.failure(error, self._exchange.driver)
            outcome = await self._store(result)
            self._exchange.close()
            if self._stopped:
                # A sync handler cannot be stopped, and keeps its slot until it returns.
                await asyncio.gather(*map(asyncio.wrap_future, list(busy)), return_exceptions=True)
            return outcome
        finally:
            self._let_go()

    def _let_go(self) -> None:
        if self._cleared:
            self._cleared.reopen(self)
        self._exchange.close()
        self._claim.close()
        # A task that the handler left running has us in its context, and would keep the state.
        self._execution, self._large_values = None, []

    async def _begin_alone(self) -> None:
        if slots := self._post.slots:
            self._cleared = slots
            await slots.clear_for(self, lambda: not self._stopped)
        # The driver blames the call for this worker's death only once it knows that it started.
        self._claim.send(Frame(frames.STARTED))
        await self._on_link(self._claim.confirm)

    async def _execute(self, ticket: ClaimedJob) -> Outcome:
        handler = self._post.handler
        try:
            parcel = ticket.job
            if not codec.is_whole(parcel.head):
                parcel = await self._on_link(lambda: self._station.values.fetch(ticket.job.head))
            job, dropped = codec.load(parcel, at=handler.queue), list(parcel.dropped)
            self._large_values = parcel.leaves()
            del parcel
            self._execution = Execution(job, Channel(self._exchange))
        except AmazeGraphError as error:
            return execution.failure(error.with_traceback(None), self._exchange.driver)
        self.upstream |= job.get("upstream", frozenset())
        if key := self._execution.task_id:
            self.info = CallInfo(self.info.attempt, key, self.info.worker)
        if "timed" in job:
            self._timed = True
            self._claim.send(Frame(frames.STARTED))
        if self._stopped:
            self._execution.cancel()
        notes: dict[str, Any] = {"worker": self.info.worker, "dropped": dropped}
        if self._post.cache:
            notes["cache"] = self._post.cache
        with self._post.surroundings(job, self._execution.config["callbacks"]):
            return await self._execution.run_handler(handler, notes)

    async def _store(self, outcome: Outcome) -> Outcome | None:
        try:
            return outcome if await self._on_link(lambda: self._claim.finish(outcome)) else None
        except ResponseError as refusal:
            if not outcome.parcel.shared:
                raise
            error = BrokerUnavailable(
                f"The broker at {self._station.link.address} refused the large outcome of "
                f"{self._claim.queue} ({refusal}). Raise its maxmemory, or return less."
            )
            return await self._store(execution.failure(error, self._exchange.driver))

    def _on_link(self, start: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        return self._station.link.run_for(asyncio.get_running_loop(), start)

    @contextlib.contextmanager
    def waiting_for(self, queue: str, *, blocking: bool) -> Iterator[bool]:
        slots = self._post.slots
        if queue not in self._post.queues:
            # Another worker cannot know that its slot is what this call waits for.
            yield queue in self.upstream
        elif slots is None:
            yield True
        elif blocking and threading.current_thread() is self._thread:
            with slots.stalled():
                yield True
        else:
            with slots.lent(self, queue):
                yield False

    # What the claim tells us, on the link's thread.

    def on_frame(self, frame: Frame) -> None:
        self._exchange.receive(frame)

    def on_resync(self) -> None:
        if self._timed:
            self._claim.send(Frame(frames.STARTED))
        self._exchange.repeat()

    def on_cancel(self) -> None:
        self._stopped = True
        if self._loop:
            self._loop.call_soon_threadsafe(self._stop)

    def on_drop(self) -> None:
        self.on_cancel()
        self._exchange.close()

    def _stop(self) -> None:
        if self._execution:
            self._execution.cancel()
