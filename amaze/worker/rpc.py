"""The worker's end of the conversation with a call's driver. Any thread may use it."""

import asyncio
import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from amaze import settings
from amaze.errors import BrokerUnavailable
from amaze.protocol import codec
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame
from amaze.protocol.operations import Operation
from amaze.worker.claim import Claim
from amaze.worker.threads import on_event_loop


class RpcClient:
    """Numbers an attempt's requests, and keeps each until its reply comes."""

    def __init__(self, claim: Claim, queue: str) -> None:
        self.send = claim.send
        self.queue = queue
        self.driver = f"the driver of {queue}"
        self.channels: dict[int, Channel] = {}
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
            frame = frame._replace(request=number, answered_below=next(iter(self._open), number))
            self._open[number] = frame, reply
            self.send(frame, pin=pin)
        return reply

    def receive(self, frame: Frame) -> None:
        if frame.op == Operation.REPLY:
            with self._lock:
                request = self._open.pop(frame.request, None)
            if request:
                request[1].set_result(frame.body)
        elif channel := self.channels.get(frame.lane):
            channel.receive(frame)

    def repeat(self) -> None:
        """Send the open requests again, for a driver that is new or may have missed them."""
        for forget in self.on_resync:
            forget()
        with self._lock:
            for frame, _ in self._open.values():
                self.send(frame)

    def close(self) -> None:
        """Nobody will reply any more, so raise CancelledError in all who wait."""
        with self._lock:
            self._closed = True
            abandoned, self._open = self._open, {}
        for _, reply in abandoned.values():
            reply.set_exception(asyncio.CancelledError())


class Channel:
    """What one execution says: the handler's own on lane 0, and each `@task`'s on another."""

    def __init__(self, rpc: RpcClient, lane: int = 0) -> None:
        self.rpc = rpc
        self.lane = lane
        self.listeners: dict[str, Callable[..., object]] = {}
        """For each operation that the driver may send, what to call with its arguments."""
        rpc.channels[lane] = self

    def signal(self, op: Operation, body: bytes = b"") -> None:
        """Like `tell`, for a frame whose body needs no codec."""
        self.rpc.send(Frame(op, body, self.lane))

    def tell(self, op: Operation, *arguments: Any, pin: bool = False) -> None:
        """Send a frame that gets no reply. `pin` is that of `Claim.send`."""
        self.rpc.send(self._frame(op, arguments), pin=pin)

    def ask(self, op: Operation, *arguments: Any, pin: bool = False, blocking: bool = True) -> Any:
        """Send a request, and block this thread until its reply."""
        reply = self.rpc.ask(self._frame(op, arguments, blocking), pin=pin)
        # On the event loop's thread, this wait holds up all of the worker's other calls.
        limit = settings.broker_timeout() if on_event_loop() else None
        try:
            body = reply.result(limit)
        except TimeoutError:
            raise BrokerUnavailable(
                f"No reply came from {self.rpc.driver} for {limit:g} s. Check that it is "
                "running and reaches the broker."
            ) from None
        return self._open(body)

    async def aask(self, op: Operation, *arguments: Any) -> Any:
        return await self.answer(self.request(op, *arguments))

    def request(self, op: Operation, *arguments: Any, pin: bool = False) -> Future[bytes]:
        """Send a request now, and await its reply later with `answer`."""
        return self.rpc.ask(self._frame(op, arguments), pin=pin)

    async def answer(self, reply: Future[bytes]) -> Any:
        return self._open(await asyncio.wrap_future(reply))

    def receive(self, frame: Frame) -> None:
        if listener := self.listeners.get(frame.op):
            values = codec.load(Payload(frame.body), at=self.rpc.queue) if frame.body else {}
            listener(*Operation(frame.op).from_values(values))

    def close(self) -> None:
        self.listeners.clear()
        self.rpc.channels.pop(self.lane, None)

    def _frame(self, op: Operation, arguments: Sequence[Any], blocking: bool = False) -> Frame:
        body = codec.dump(op.to_values(arguments), to=self.rpc.driver, sharing=False).head
        return Frame(op, body, self.lane, blocking=blocking)

    def _open(self, body: bytes) -> Any:
        reply = codec.load(Payload(body), at=self.rpc.queue)
        if "error" in reply:
            raise reply["error"]
        return reply["reply"]
