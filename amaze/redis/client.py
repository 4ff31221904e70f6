"""A process's link to one broker: its lease, its inbox and one pipeline for all its commands.

The link has a thread and an event loop of its own, so it keeps working while a handler or an
application blocks theirs. Other threads enter through `soon` and `submit`, and nowhere else.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import logging
import os
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

import uvloop

from amaze import settings
from amaze.errors import BrokerUnavailable
from amaze.redis import connection
from amaze.redis import scripts
from amaze.redis import sentinel
from amaze.redis.address import Address
from amaze.redis.commands import CommandQueue
from amaze.redis.resp import Connection
from amaze.redis.wakeups import Wakeups

T = TypeVar("T")

TICK = 0.5

_RECONNECT_DELAY = 0.2

log = logging.getLogger("amaze")


class InboxMessage(NamedTuple):
    """An entry of the inbox."""

    kind: str
    attempt: int
    detail: str
    data: bytes


class Outage(NamedTuple):
    error: BrokerUnavailable
    lasting: float
    hopeless: bool
    """We never reached this broker, or it refuses us: the URL is more likely wrong than it down."""


class PeriodicTask:
    """Background work that the link drives, on its own thread."""

    def receive(self, to: str, notice: InboxMessage) -> None:
        """Take a notice, if `to` is one of this duty's."""

    async def tick(self, *, resync: bool) -> None:
        """Run every `TICK` while Redis answers. With `resync`, it may have lost writes."""
        raise NotImplementedError

    def unreachable(self, outage: Outage) -> None:
        """Hear of each failed attempt to connect."""


class Link:
    def __init__(self, address: Address, in_use: Callable[[], bool]) -> None:
        self.address = address
        self._in_use = in_use
        self.id = uuid.uuid4().hex
        self.duties: list[PeriodicTask] = []
        self.loop = uvloop.new_event_loop()
        self.wakeups = Wakeups(self.loop)
        self._timeout_ms = scripts.timeout_ms(settings.worker_timeout())
        self._own_timeout_ms = scripts.timeout_ms(settings.worker_timeout(default=0))
        self._pipeline = CommandQueue(self.loop, self._caller)
        self.run = self._pipeline.run
        self.execute = self._pipeline.execute
        self._connections: list[Connection] = []
        self._server = address.hosts[0]
        self._tick_now = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._read_up_to = b"0-0"
        self._since = 0
        self._resync = False
        self._ever_worked = False
        self._outage_logged = False
        self._failing_since: float | None = None
        self._main = self.loop.create_task(self._stay_connected(), context=contextvars.Context())
        self._thread = threading.Thread(target=self._serve, name="amaze-link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def soon(self, function: Callable[..., object], *args: object) -> None:
        """Call `function` on the link's thread, unless the link has closed."""
        try:
            self.loop.call_soon_threadsafe(function, *args, context=contextvars.Context())
        except RuntimeError:
            return

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        """Run `work` on the link's thread."""
        # The caller's context leads to its whole run, which whatever keeps the work would keep too.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    def run_for(
        self, loop: asyncio.AbstractEventLoop, start: Callable[[], Awaitable[T]]
    ) -> asyncio.Future[T]:
        """Call `start` on the link's thread, and give what it comes to to a future of `loop`."""
        result = loop.create_future()

        def copy(done: asyncio.Future[T]) -> None:
            if result.done() or done.cancelled():
                result.cancel()
            elif (error := done.exception()) is None:
                result.set_result(done.result())
            else:
                result.set_exception(error)

        def begin() -> None:
            work = asyncio.ensure_future(start())
            work.add_done_callback(lambda done: self.wakeups.add(loop, copy, done))

        self.soon(begin)
        return result

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """From the link's thread, run `work` in the background."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def add_duties(self, *duties: PeriodicTask) -> None:
        self.soon(self.duties.extend, duties)
        self.soon(self._tick_now.set)

    async def connect(self) -> Connection:
        """On the link's thread, another connection to its server, which lasts until an outage."""
        self._connections = [each for each in self._connections if not each.failure.done()]
        opened = Connection()
        self._connections.append(opened)
        try:
            await _in_time(opened.open(self.address, self._server, f"amaze-{os.getpid()}"))
        except BaseException:
            opened.close()
            raise
        return opened

    def close(self) -> None:
        """Send what is pending, if Redis takes it within moments, and leave."""
        with contextlib.suppress(TimeoutError, *connection.FAILURES):
            self.submit(self._leave()).result(timeout=2)
        self.soon(self._main.cancel)
        self._thread.join(timeout=2)

    def abandon(self) -> None:
        """In a forked child, let go of the parent's sockets, so that they close when it dies."""
        # The descriptors stay taken, as objects that we inherited still believe they own them.
        null = os.open(os.devnull, os.O_RDWR)
        for opened in self._connections:
            if (descriptor := opened.descriptor()) >= 0:
                os.dup2(null, descriptor, inheritable=False)
        os.close(null)

    def _caller(self) -> tuple[str, int, int]:
        return self.id, self._since, self._timeout_ms

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(asyncio.wait([self._main]))

    async def _leave(self) -> None:
        if self._failing_since is None:
            self.execute("DEL", f"amaze:inbox:{self.id}")
            await self.execute("SET", f"amaze:lease:{self.id}", "left", "EX", 60)

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._session()
            except* Exception as errors:
                self._report(errors.exceptions[0])
            finally:
                self._pipeline.attach(None)
                for opened in self._connections:
                    opened.close()
            await asyncio.sleep(_RECONNECT_DELAY)

    def _report(self, error: Exception) -> None:
        if not isinstance(error, connection.FAILURES):
            log.error("The link to the broker failed unexpectedly.", exc_info=error)
        if self._failing_since is None:
            self._failing_since = time.monotonic()
        if self._in_use() and not self._outage_logged:
            if connection.is_refusal(error):
                self._outage_logged = True
                log.warning("%s", connection.unavailable(self.address, error))
            elif self._ever_worked:
                self._outage_logged = True
                log.warning("Lost the broker at %s. Reconnecting.", self.address)
        lasting = time.monotonic() - self._failing_since
        hopeless = not self._ever_worked or connection.is_refusal(error)
        outage = Outage(connection.unavailable(self.address, error, lasting), lasting, hopeless)
        for duty in self.duties:
            duty.unreachable(outage)

    async def _session(self) -> None:
        if self.address.master_name:
            self._server = await sentinel.locate(self.address)
        lease, commands, inbox = [await self.connect() for _ in range(3)]
        await _in_time(self._greet(lease))
        self._pipeline.attach(commands)
        self._listen(inbox)
        async with asyncio.TaskGroup() as group:
            for opened in (lease, commands, inbox):
                group.create_task(opened.watch())
            group.create_task(self._keep_lease(lease))
            group.create_task(self._do_duties())
            if self.address.master_name:
                group.create_task(sentinel.follow(self.address, self._server))

    async def _greet(self, lease: Connection) -> None:
        await asyncio.gather(*(lease.ask("SCRIPT", "LOAD", each.source) for each in scripts.ALL))
        await lease.ask("SUBSCRIBE", f"amaze:alive:{self.id}")
        # After a failover, new entries may get lower ids than those that we have read.
        self._read_up_to = b"0-0"
        now, _ = await self._renew(lease)
        if self._ever_worked:
            self._since, self._resync = now, True

    async def _renew(self, lease: Connection) -> tuple[int, int]:
        millisecond, number = self._read_up_to.decode().split("-")
        unread = f"{millisecond}-{int(number) + 1}"
        arguments = (*self._caller(), self._own_timeout_ms, unread)
        now, before = await lease.ask("EVALSHA", scripts.RENEW.sha, 0, *arguments)
        return now, before

    async def _keep_lease(self, lease: Connection) -> None:
        while True:
            await asyncio.sleep(TICK)
            now, before = await _in_time(self._renew(lease))
            # Either we stood still, or Redis did or was wiped, and then others' leases are old too.
            if now - before > scripts.STALL_MS:
                self._since, self._resync = now, True

    def _listen(self, inbox: Connection) -> None:
        key = f"amaze:inbox:{self.id}".encode()

        def read() -> None:
            inbox.send(("XREAD", "COUNT", 1000, "BLOCK", 0, "STREAMS", key, self._read_up_to), take)

        def take(reply: Any) -> None:
            if isinstance(reply, Exception):
                raise reply
            for entry_id, fields in reply[key]:
                self._read_up_to = entry_id
                self._pass_on(fields)
            read()

        read()

    def _pass_on(self, fields: list[bytes]) -> None:
        try:
            to, kind, attempt, detail, data = fields[1::2]
            notice = InboxMessage(kind.decode(), int(attempt), detail.decode(), data)
            for duty in self.duties:
                duty.receive(to.decode(), notice)
        except Exception as error:
            # Reconnecting would read the same entry again, and so for ever.
            log.error("Skipped an unreadable entry of the inbox (%s).", type(error).__name__)

    async def _do_duties(self) -> None:
        while True:
            resync, self._resync = self._resync, False
            for duty in self.duties:
                await duty.tick(resync=resync)
            if self._failing_since is not None and self._outage_logged:
                lasting = time.monotonic() - self._failing_since
                log.warning("The broker at %s is back after %.1f s.", self.address, lasting)
            self._failing_since, self._ever_worked, self._outage_logged = None, True, False
            timer = self.loop.call_later(TICK, self._tick_now.set)
            await self._tick_now.wait()
            timer.cancel()
            self._tick_now.clear()


async def _in_time(work: Awaitable[T]) -> T:
    """Await `work`, counting ticks and not seconds: time under a held GIL is not Redis's fault."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(int(connection.TIMEOUT / TICK)):
            if (await asyncio.wait([task], timeout=TICK))[0]:
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
