"""One call as its driver lives it: publish, serve the worker, take over, and end as it ended."""

import asyncio
import contextlib
import contextvars
import functools
import time
from collections.abc import Callable
from typing import Any, Literal, Self

from langchain_core.runnables import RunnableConfig

from amaze import settings
from amaze.driver import adoption
from amaze.handlers import current
from amaze.worker.langgraph import progress
from amaze.driver.rpc import RequestDispatcher
from amaze.errors import AmazeGraphError
from amaze.driver.deadline import Deadline
from amaze.driver.events import AsyncEventQueue, BlockingEventQueue
from amaze.driver.middleware.cache import CacheLookup
from amaze.driver.middleware.telemetry import CallTelemetry
from amaze.driver.options import TargetOptions
from amaze.redis import clients as station
from amaze.driver.handle import CallHandle, Event, Failed, Finished, Lost, Orphan, CallOptions, Withdrawn
from amaze.redis.client import log
from amaze.protocol import codec
from amaze.protocol import frames
from amaze.protocol import message
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame
from amaze.protocol.names import split_queue

Mode = Literal["invoke", "ainvoke", "astream"]

_CLEAN_UP_SECONDS = 5


class RemoteCall:
    """The first `receive` publishes the call, and leaving stops it unless it has ended."""

    def __init__(self, route: TargetOptions, mode: Mode, state: Any, config: RunnableConfig) -> None:
        self.ended = False
        self._route = route
        self._mode = mode
        self._state = state
        self._report = CallTelemetry(route.queue, config)
        self._begun = False
        self._asynchronous = mode != "invoke"
        self._context = contextvars.copy_context()
        self._serving: set[asyncio.Task[None]] = set()
        # A standing ExitStack holds seven objects for each, which the collector walks in a fan-out.
        self._exits: list[Callable[[], None]] = []
        self._deadline = None
        if route.timeout and not progress.is_timed_by_langgraph(config):
            self._deadline = Deadline(split_queue(route.queue)[1], route.timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._report.close, error)
            for leave in self._exits:
                stack.callback(leave)
            self._exits.clear()

    async def receive(self) -> Any:
        """The handler's next chunk, or, once `ended` is set, what it returned."""
        if not self._begun and (cached := await self._begin()) is not None:
            self.ended = True
            return self._desk.host.settle(cached)
        try:
            return await self._next()
        except asyncio.CancelledError:
            if self._asynchronous and not self.ended:
                await self._let_handler_clean_up()
            raise

    async def _begin(self) -> dict[str, Any] | None:
        """Publish the call, unless the cache has its outcome."""
        self._begun = True
        job = self._capture(again=False)
        self._exits.append(self._close_desk)
        parcel = self._pack(job)
        place = station.enter(settings.broker_url(self._route.broker_url))
        self._exits.append(place.leave)
        self._link = link = place.link
        self._mailbox = AsyncEventQueue(link.wakeups) if self._asynchronous else BlockingEventQueue()
        resumed = self._desk.host.is_resumed
        self._memo = CacheLookup(link, self._route.queue, job, parcel.dropped, resumed=resumed)
        if remembered := await self._memo.recall(self._mailbox):
            # An entry with a class that we lack is as good as none.
            with contextlib.suppress(AmazeGraphError):
                ending = self._desk.open(remembered)
                self._report.hit()
                return ending
        self._call = CallHandle(place.calls, self._terms(), self._deliver)
        self._exits.append(self._release)
        self._publish(parcel)
        self._report.published(self._call.id)
        return None

    async def _next(self) -> Any:
        while True:
            match await self._mailbox.get(self._deadline.remaining() if self._deadline else None):
                case Finished(outcome):
                    return self._settle(outcome)
                case Frame(op=frames.CHUNK) as frame:
                    self._memo.forgo()
                    return self._desk.open(Payload(frame.body))["update"]
                case Frame() as frame:
                    await self._serve(frame)
                case Failed(error):
                    raise error
                case Lost():
                    self._close_desk()
                    self._report.taken_over()
                    self._publish(self._pack(self._capture(again=True)))
                case Orphan(job, ours) if adoption.is_same_work(ours, job, self._route.queue):
                    self._call.adopt()
                case Orphan():
                    with self._report.publishing():
                        self._call.replace()
            if self._deadline:
                self._deadline.check()

    async def _let_handler_clean_up(self) -> None:
        """A local node's `finally` runs before the run ends, and may use the store or a stream."""
        self._call.cancel()
        end = time.monotonic() + _CLEAN_UP_SECONDS
        while (left := end - time.monotonic()) > 0:
            # When a peer fails, LangGraph's runner cancels the node and then its executor does.
            with contextlib.suppress(asyncio.CancelledError):
                match await self._mailbox.get(left):
                    case Frame() as frame if frame.op != frames.CHUNK:
                        await self._serve(frame)
                    case Finished() | Failed() | Lost() | Withdrawn():
                        return

    def _terms(self) -> CallOptions:
        route, host = self._route, self._desk.host
        priority = host.configurable.get("amaze_priority")
        return CallOptions(
            route.queue,
            route.priority if priority is None else message.priority_step(priority),
            settings.worker_wait() if route.worker_wait is None else route.worker_wait,
            task=host.task_id if host.has_checkpointer else "",
            must_start=self._keep_outer_call_waiting(),
        )

    def _keep_outer_call_waiting(self) -> bool:
        """If a handler makes this call, tell its worker. Returns whether it may be in our way."""
        if not (outer := current.running.get()):
            return False
        exits = contextlib.ExitStack()
        self._exits.append(exits.close)
        waiting = outer.waiting_for(self._route.queue, blocking=not self._asynchronous)
        return exits.enter_context(waiting)

    def _capture(self, *, again: bool) -> dict[str, Any]:
        route = self._route
        self._desk = RequestDispatcher(
            self._report.config, route.queue, self._tell, asynchronous=self._asynchronous
        )
        # To the graph, a takeover looks like a local retry.
        job = {"state": self._state, **self._desk.host.capture(resuming=again)}
        job |= {"mode": self._mode, **self._report.job_entries()}
        if outer := current.running.get():
            job["upstream"] = outer.upstream
        if route.root:
            job["root"] = True
        elif route.fields:
            job["fields"] = route.fields
        if self._deadline:
            self._deadline.reset()
            job |= self._deadline.terms()
        return job

    def _pack(self, job: dict[str, Any]) -> Payload:
        parcel = codec.dump(job, to=self._route.queue)
        self._desk.sent = parcel.classes
        self._large_values = parcel.leaves()  # Other calls that send them need not hash them.
        for path in parcel.dropped:
            _warn_dropped(path, self._route.queue)
        return parcel

    def _publish(self, job: Payload) -> None:
        self._call.on_tick = self._desk.push_drain
        with self._report.publishing():
            self._call.publish(job)

    def _tell(self, frame: Frame) -> None:
        self._call.tell(frame, self._call.attempt)

    def _deliver(self, event: Event) -> None:
        """On the link's thread."""
        if self._asynchronous and isinstance(event, Frame) and event.blocking:
            # A local node would block a thread here. Our loop may even be the one that waits.
            serve = functools.partial(self._context.copy().run, self._desk.serve, event)
            self._link.spawn(asyncio.to_thread(serve))
        else:
            self._mailbox.put(event)

    async def _serve(self, frame: Frame) -> None:
        if frame.op in (frames.STARTED, frames.PROGRESS):
            self._note_progress(frame)
        elif not (self._asynchronous and self._desk.has_async_twin(frame)):
            self._desk.serve(frame)
        elif frame.request:
            task = asyncio.create_task(self._desk.aserve(frame))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)
        else:
            await self._desk.aserve(frame)

    def _note_progress(self, frame: Frame) -> None:
        if self._deadline and frame.op == frames.STARTED:
            self._deadline.start()
        elif self._deadline:
            self._deadline.progress()

    def _settle(self, outcome: Payload) -> Any:
        self.ended = True
        ending = self._desk.open(outcome)
        for path in ending.get("dropped", ()):
            _warn_dropped(path, self._route.queue)
        self._memo.keep(ending)
        self._report.ended(ending, cache_miss=self._memo.missed)
        return self._desk.host.settle(ending)

    def _release(self) -> None:
        if not self.ended:
            self._report.cut_short(self._call.seconds_running())
        self._call.release()

    def _close_desk(self) -> None:
        self._desk.close()
        for task in self._serving:
            task.cancel()


@functools.lru_cache(maxsize=1024)
def _warn_dropped(path: str, queue: str) -> None:
    log.warning(
        "%s cannot be sent to %s, so its handler runs without it. Create it in the worker, or "
        "declare its class with amaze.register_type().",
        path,
        queue,
    )
