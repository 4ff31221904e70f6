"""The driver's end of the conversation with one attempt: it serves frames and replies to them."""

import asyncio
import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from langchain_core.runnables import RunnableConfig

from amaze.driver.langgraph.context import DriverContext
from amaze.driver.langgraph.subtasks import ScheduledTask
from amaze.protocol import codec
from amaze.protocol import frames
from amaze.protocol import tokens
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame

_TASK_OPERATIONS = ("schedule", "task_ended", "abandon")


class RequestDispatcher:
    def __init__(
        self,
        config: RunnableConfig,
        queue: str,
        tell: Callable[[Frame], None],
        *,
        asynchronous: bool,
    ) -> None:
        self.host = DriverContext(config)
        self.hosts = {0: self.host}
        self.lane_numbers = itertools.count(1)
        self._tell: Callable[[Frame], None] | None = tell
        self.asynchronous = asynchronous
        self.closed = False
        self.sent: Sequence[type] = ()
        """The classes in the job, which win over others of the same name in what comes back."""
        self._queue = queue
        self._tasks: dict[tuple[int, int], ScheduledTask] = {}
        self._drained: set[int] = set()

    def open(self, parcel: Payload) -> dict[str, Any]:
        if not parcel.head:
            return {}
        return codec.load(parcel, at=f"the driver of {self._queue}", sent=self.sent)

    @staticmethod
    def has_async_twin(frame: Frame) -> bool:
        return hasattr(DriverContext, f"aserve_{frame.op}")

    def serve(self, frame: Frame) -> None:
        try:
            result = self._dispatch(frame, "serve")
        except BaseException as error:
            self._fail(frame, error)
        else:
            if isinstance(result, Future):
                result.add_done_callback(functools.partial(self._reply_later, frame))
            elif frame.request:
                self._reply(frame, reply=result)

    async def aserve(self, frame: Frame) -> None:
        try:
            result = await self._dispatch(frame, "aserve")
        except BaseException as error:
            self._fail(frame, error)
        else:
            if frame.request:
                self._reply(frame, reply=result)

    def tell(self, frame: Frame) -> None:
        if tell := self._tell:
            tell(frame)

    def push_drain(self) -> None:
        if (reason := self.host.runtime.drain_reason) is not None:
            for lane in self.hosts.keys() - self._drained:
                self._drained.add(lane)
                self.tell(Frame(frames.DRAIN, self._pack(reason=reason), lane))

    def close(self) -> None:
        self.closed = True
        # The teller refers to us, and a cycle would keep the run's state until the next collection.
        self._tell = None
        for task in list(self._tasks.values()):
            task.close()

    def _dispatch(self, frame: Frame, prefix: str) -> Any:
        host = self.hosts.get(frame.lane)
        if host is None:
            raise _LaneClosed
        if frame.op == frames.TOKEN:
            return host.serve_message(*tokens.unpack(frame.body))
        values = self.open(Payload(frame.body))
        if frame.op in _TASK_OPERATIONS:
            return getattr(self, f"_{frame.op}")((frame.lane, values.pop("number")), **values)
        return getattr(host, f"{prefix}_{frame.op}")(**values)

    def _schedule(self, key: tuple[int, int], **task: Any) -> Any:
        scheduled = self._tasks[key] = ScheduledTask(self)
        scheduled.start(self.hosts[key[0]], **task)
        return scheduled.next_order()

    def _task_ended(self, key: tuple[int, int], **ending: Any) -> Any:
        self._tasks[key].ended(**ending)
        return self._tasks[key].next_order()

    def _abandon(self, key: tuple[int, int]) -> None:
        if task := self._tasks.get(key):
            task.cancel()

    def _fail(self, frame: Frame, error: BaseException) -> None:
        if isinstance(error, _LaneClosed):
            if frame.request:
                self._reply(frame, error=asyncio.CancelledError())
        elif frame.request and isinstance(error, Exception):
            self._reply(frame, error=error)
        else:
            raise error

    def _reply_later(self, frame: Frame, result: Future[Any]) -> None:
        if (error := result.exception()) is not None:
            self._reply(frame, error=error)
        else:
            self._reply(frame, reply=result.result())

    def _reply(self, frame: Frame, **values: Any) -> None:
        try:
            body = self._pack(**values)
        except Exception as error:
            body = self._pack(error=error)
        self.push_drain()
        self.tell(Frame(frames.REPLY, body, frame.lane, frame.request))

    def _pack(self, **values: Any) -> bytes:
        return codec.dump(values, to=self._queue, sharing=False).head


class _LaneClosed(Exception):
    """The frame is from a task that was cancelled or ran out of time."""
