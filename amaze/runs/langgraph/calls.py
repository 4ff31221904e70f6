"""The calls that a durable run makes. They belong to the run, and outlive the attempt."""

import asyncio
import dataclasses
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_TASK_ID
from langgraph.errors import GraphDrained

from amaze import settings
from amaze.driver.call import RemoteCall
from amaze.driver.events import Event, Failed, Withdrawn
from amaze.driver.handle import CallHandle
from amaze.driver.middleware.base import Middleware
from amaze.driver.options import CallOptions, TargetOptions
from amaze.protocol.frames import Frame
from amaze.protocol.inbox import InboxKind, InboxMessage
from amaze.protocol.job import Job
from amaze.protocol.operations import Operation
from amaze.protocol.outcome import Outcome
from amaze.redis import address
from amaze.redis.client import BrokerClient
from amaze.runs.claim import RunClaim
from amaze.runs.langgraph import stream
from amaze.runs.langgraph.cut_short import HAND_OVER, CutShort
from amaze.runs.langgraph.saver import SaverListener, namespace_in

_MOST_UNSAVED = 1000
"""Of one run's outcomes that stay adoptable until their tasks are saved."""


def task_id() -> str | None:
    """LangGraph's id of the task that runs in this context."""
    config = var_child_runnable_config.get() or {}
    return config.get("configurable", {}).get(CONFIG_KEY_TASK_ID)


class RunCalls(SaverListener):
    """One attempt's calls. Any thread may use it."""

    def __init__(self, client: BrokerClient, claim: RunClaim) -> None:
        self.run = claim.call_id, claim.token
        self.streams = False
        self.is_detached = False
        """From now on the attempt leaves its calls as they are, and makes no more."""
        self.cut_short = CutShort()
        self._client = client
        self._lock = threading.Lock()
        self._open: set[_Handle] = set()
        self._unsaved: dict[_Handle, str] = {}

    def make(
        self, job: Job, target: TargetOptions, config: RunnableConfig, more: Sequence[Middleware]
    ) -> RemoteCall:
        """A `routing.CallMaker`. The run cannot hold a call on another broker."""
        if address.parse(settings.broker_url(target.broker_url)) != self._client.address:
            return RemoteCall(job, target, config, more)
        return _Call(
            self, dataclasses.replace(job, keeps_chunks=self.streams), target, config, more
        )

    def detach(self, keep: Collection[str] = ()) -> None:
        """Raise `GraphDrained` in all who wait for a call, or make one from now on.

        The calls with the ids in `keep` are served on, until they end or this is called again.
        """
        with self._lock:
            # These run on a worker that is stopping, which would wait for their next driver.
            stranded = [handle for handle in self._open if handle.is_kept and handle.id not in keep]
            for handle in self._open:
                handle.is_kept = handle.id in keep
            leaving = [handle for handle in self._open if not handle.is_kept]
            self._open.difference_update(leaving)
            leaving, self._unsaved, self.is_detached = [*leaving, *self._unsaved], {}, True
        for handle in leaving:
            self._client.io.soon(handle.detach)
        for handle in stranded:
            self._client.io.soon(handle.let_go)

    def add(self, handle: "_Handle") -> None:
        with self._lock:
            if self.is_detached:
                raise GraphDrained(HAND_OVER)
            self._open.add(handle)

    def remove(self, handle: "_Handle", unsaved_task: str | None) -> None:
        """Release a call, unless the next attempt could need its outcome for that task."""
        with self._lock:
            if handle.is_detached:
                return
            self._open.discard(handle)
            if unsaved_task:
                self._unsaved[handle] = unsaved_task
                if len(self._unsaved) <= _MOST_UNSAVED:
                    return
                del self._unsaved[handle := next(iter(self._unsaved))]
        handle.let_go()

    def after_writes(self, task_id: str) -> None:
        with self._lock:
            saved = [handle for handle, task in self._unsaved.items() if task == task_id]
            for handle in saved:
                del self._unsaved[handle]
        for handle in saved:
            handle.let_go()


class _Call(RemoteCall):
    handle: "_Handle | None"

    def __init__(
        self,
        calls: RunCalls,
        job: Job,
        target: TargetOptions,
        config: RunnableConfig,
        middleware: Sequence[Middleware],
    ) -> None:
        super().__init__(job, target, config, middleware)
        self._calls = calls
        key, *aliases = self._adoption_keys()
        self._source = stream.Source(
            key,
            stream.node_of(namespace_in(config)),
            "",
            stream.source_id(job.key),
            aliases=aliases,
        )

    async def receive(self) -> Any:
        try:
            return await super().receive()
        except GraphDrained:
            if self._calls.is_detached:
                self._calls.cut_short.note_call(self._config)
            raise

    def _new_handle(self) -> "_Handle":
        options = dataclasses.replace(self._options(), run=self._calls.run)
        self._calls.add(handle := _Handle(self.client, options, self._deliver, self._calls))
        return handle

    def _conclude(self, outcome: Outcome) -> None:
        super()._conclude(outcome)
        if self.handle and self.handle.options.adoption_key and outcome.error is None:
            self.handle.unsaved_task = self._config["configurable"].get(CONFIG_KEY_TASK_ID)

    async def _serve(self, frame: Frame) -> None:
        source, handle = self._source, self.handle
        assert handle
        if (execution := f"{handle.id}:{handle.attempt}") != source.execution:
            source.execution, source.counts, source.replays = execution, {}, handle.replays
        token = stream.serving.set(source)
        try:
            await super()._serve(frame)
        finally:
            stream.serving.reset(token)


class _Handle(CallHandle):
    def __init__(
        self,
        client: BrokerClient,
        options: CallOptions,
        deliver: Callable[[Event], None],
        calls: RunCalls,
    ) -> None:
        super().__init__(client, options, deliver)
        self.unsaved_task: str | None = None
        self.replays = True
        """False if the call was adopted, and its worker had kept no chunks."""
        self.is_kept = False
        """The attempt is being handed over, but first serves this call to its end."""
        self._calls = calls
        self._awaits_replay = False

    @property
    def is_detached(self) -> bool:
        return self._calls.is_detached and not self.is_kept

    def release(self) -> None:
        self._deliver, self.on_tick = lambda event: None, None
        self._calls.remove(self, self.unsaved_task)

    def let_go(self) -> None:
        super().release()

    def tell(self, frame: Frame) -> None:
        # A hand-over drains only the run's local part. Its calls run on, on this worker too.
        if not (frame.op == Operation.DRAIN and self._calls.is_detached):
            super().tell(frame)

    # On the I/O thread.

    def detach(self) -> None:
        self._stop_work()
        # The run's next attempt may be in this process, and have the call already.
        if self._pending.by_id.get(self.id) is self:
            del self._pending.by_id[self.id]
        self._end(Failed(GraphDrained(HAND_OVER)))

    def _open_attempt(self, attempt: int, entry: bytes, may_adopt: bool) -> None:
        if self._calls.is_detached:
            self.is_kept = False  # No worker may be left for another attempt.
            self.detach()
        else:
            self._awaits_replay, self.replays = False, True
            super()._open_attempt(attempt, entry, may_adopt)

    async def _adopt(self) -> None:
        if not self._calls.is_detached:
            self._awaits_replay = True
            await super()._adopt()

    async def _cancel(self) -> None:
        if self.is_detached:
            self._end(Withdrawn())
        else:
            await super()._cancel()

    def inspect(self, purpose: str) -> asyncio.Future[Any]:
        return super().inspect("replay" if self._awaits_replay else purpose)

    def receive(self, news: InboxMessage) -> None:
        """What an adopted call sends before its replay is in the replay too, and there in order."""
        if news.kind == InboxKind.REPLAY and self._awaits_replay:
            self._awaits_replay, self.replays = False, news.detail != "0"
        elif not (self._awaits_replay and news.kind in (InboxKind.FRAMES, InboxKind.OUTCOME)):
            super().receive(news)
