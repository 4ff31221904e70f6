"""The worker's end of the conversation with a call's driver. Any thread may use it."""

import asyncio
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from amaze import settings
from amaze.errors import BrokerUnavailable
from amaze.protocol import codec
from amaze.protocol import frames
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame


class Send(Protocol):
    def __call__(self, frame: Frame, *, pin: bool = False) -> None: ...


class RpcClient:
    """Numbers an attempt's requests, and keeps each until its reply comes."""

    def __init__(self, send: Send, queue: str) -> None:
        self.send = send
        self.queue = queue
        self.driver = f"the driver of {queue}"
        self.lines: dict[int, Channel] = {}
        self.on_resync: list[Callable[[], None]] = []
        self._open: dict[int, tuple[Frame, Future[bytes]]] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._closed = False

    def ask(self, frame: Frame, *, pin: bool) -> Future[bytes]:
        reply: Future[bytes] = Future()
        reply.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise asyncio.CancelledError
            number = next(self._numbers)
            frame = frame._replace(request=number, settled=next(iter(self._open), number))
            self._open[number] = frame, reply
            self.send(frame, pin=pin)
        return reply

    def receive(self, frame: Frame) -> None:
        if frame.op == frames.REPLY:
            with self._lock:
                request = self._open.pop(frame.request, None)
            if request:
                request[1].set_result(frame.body)
        elif line := self.lines.get(frame.lane):
            line.receive(frame)

    def repeat(self) -> None:
        """The driver is new, or may have missed frames."""
        for forget in self.on_resync:
            forget()
        with self._lock:
            for frame, _ in self._open.values():
                self.send(frame)

    def close(self) -> None:
        """Nobody will reply any more, so end those that wait as a cancelled task ends."""
        with self._lock:
            self._closed = True
            abandoned, self._open = self._open, {}
        for _, reply in abandoned.values():
            reply.set_exception(asyncio.CancelledError())


class Channel:
    """What one execution says: the handler's own on lane 0, and each `@task`'s on another."""

    def __init__(self, exchange: RpcClient, lane: int = 0) -> None:
        self.exchange = exchange
        self.lane = lane
        self.listeners: dict[str, Any] = {}
        exchange.lines[lane] = self

    def signal(self, op: str, body: bytes = b"") -> None:
        self.exchange.send(Frame(op, body, self.lane))

    def tell(self, op: str, /, *, pin: bool = False, **values: Any) -> None:
        self.exchange.send(self._frame(op, values), pin=pin)

    def request(
        self, op: str, /, *, pin: bool = False, blocking: bool = False, **values: Any
    ) -> Future[bytes]:
        return self.exchange.ask(self._frame(op, values, blocking), pin=pin)

    async def answer(self, reply: Future[bytes]) -> Any:
        return self._open(await asyncio.wrap_future(reply))

    async def aask(self, op: str, /, **values: Any) -> Any:
        return await self.answer(self.request(op, **values))

    def ask(self, op: str, /, *, blocking: bool = True, **values: Any) -> Any:
        reply = self.request(op, blocking=blocking, **values)
        # On the event loop's thread, this wait holds up all of the worker's other calls.
        limit = settings.broker_timeout() if on_event_loop() else None
        try:
            body = reply.result(limit)
        except TimeoutError:
            raise BrokerUnavailable(
                f"No reply came from {self.exchange.driver} for {limit:g} s. Check that it is "
                "running and reaches the broker."
            ) from None
        return self._open(body)

    def receive(self, frame: Frame) -> None:
        if listener := self.listeners.get(frame.op):
            listener(
                **(codec.load(Payload(frame.body), at=self.exchange.queue) if frame.body else {})
            )

    def close(self) -> None:
        self.listeners.clear()
        self.exchange.lines.pop(self.lane, None)

    def _frame(self, op: str, values: dict[str, Any], blocking: bool = False) -> Frame:
        body = codec.dump(values, to=self.exchange.driver, sharing=False).head
        return Frame(op, body, self.lane, blocking=blocking)

    def _open(self, body: bytes) -> Any:
        reply = codec.load(Payload(body), at=self.exchange.queue)
        if "error" in reply:
            raise reply["error"]
        return reply["reply"]


def on_event_loop() -> bool:
    return asyncio._get_running_loop() is not None
