"""Hands the messages that the `Fetcher` pops to Celery, which runs them as it runs any task.

Celery's strategy passes each to the pool, where its tracer calls `CallTask.run`.
"""

import contextlib
import socket
import time
from collections import deque
from typing import Any

from celery.concurrency import prefork
from celery.worker import consumer, state

from amaze.worker.attempt import Attempt
from amaze.worker.celery import control
from amaze.worker.celery.pool import AsyncioPool
from amaze.worker.celery.task import CLAIMED, CallTask
from amaze.worker.fetcher import Delivery
from amaze.worker.slots import Slots

_RECONNECT_DELAY = 0.2
_REAP_EVERY = 0.5


class Message:
    """What Celery reads of a kombu message, with a body that needs no more decoding."""

    content_type = content_encoding = None

    def __init__(self, delivery: Delivery) -> None:
        self.body = self.payload = delivery.envelope["body"]
        self.headers = delivery.envelope["headers"]
        self.properties = delivery.envelope["properties"]
        self.delivery_info = {"exchange": "", "routing_key": delivery.queue}


class Consumer(consumer.Consumer):
    """Celery's own connection carries only control commands and events."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._waiting: deque[tuple[Delivery, Message]] = deque()
        """Messages on their way to one of Celery's own pools, in which each claims its call."""
        self._claimed: deque[tuple[Delivery, Message]] = deque()
        """Messages on their way to `AsyncioPool`, with their calls claimed."""
        self._reaping: Any = None
        self._wake_up, self._waker = socket.socketpair()
        self._wake_up.setblocking(False)
        self._waker.setblocking(False)
        control.adapt(self)

    @property
    def slots(self) -> Slots:
        return self.controller.slots  # type: ignore[no-any-return]

    def deliver(self, deliveries: list[Delivery]) -> None:
        """Take popped messages, on the I/O thread."""
        for delivery in deliveries:
            slots, pool = self._place_for(delivery)
            slots.take()
            message = Message(delivery)
            if isinstance(pool, AsyncioPool):
                self._claim_first(delivery, message)
            else:
                # Celery's own pools take tasks only on its main thread, so wake that.
                self._waiting.append((delivery, message))
                with contextlib.suppress(BlockingIOError):
                    self._waker.send(b"\0")

    def hand_back(self) -> None:
        """Return to their queues the messages that have not reached the pool."""
        while self._waiting:
            self._waiting.pop()[0].hand_back()
            self.slots.release()

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        hub.add_reader(self._wake_up, self._on_wake_up)
        if isinstance(self.pool, prefork.TaskPool):
            # Celery would hold a dead child's slot for 10 to 15 s, in case its result still comes.
            self.pool._pool.lost_worker_timeout = _REAP_EVERY
            if self._reaping:
                self._reaping.cancel()
            self._reaping = hub.call_repeatedly(_REAP_EVERY, self.pool.maintain_pool)

    def on_close(self) -> None:
        # Celery now forgets the tasks that no process has accepted. Their drivers send them again.
        # `AsyncioPool` accepts a task as it gets it, on another thread.
        if not isinstance(self.pool, AsyncioPool):
            for request in set(state.reserved_requests) - set(state.active_requests):
                request.acknowledge()
        super().on_close()

    def ensure_connected(self, conn: Any) -> Any:
        """Reconnect quickly and quietly: the `BrokerClient` logs an outage, once."""
        while True:
            state.maybe_shutdown()
            try:
                return conn.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            except self.connection_errors + self.channel_errors:
                time.sleep(_RECONNECT_DELAY)

    def on_connection_error_before_connected(self, exc: Exception) -> None:
        time.sleep(_RECONNECT_DELAY)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        lost, self.connection = self.connection, None  # type: ignore[has-type]
        with contextlib.suppress(Exception):
            lost.collect(socket_timeout=consumer.consumer.COLLECT_SOCKET_TIMEOUT)
        time.sleep(_RECONNECT_DELAY)

    def _place_for(self, delivery: Delivery) -> tuple[Slots, Any]:
        """The slots and the pool that serve a message. Durable runs have their own."""
        runs = self.controller.runs
        return (runs.slots, runs.pool) if delivery.queue in runs.queues else (self.slots, self.pool)

    def _claim_first(self, delivery: Delivery, message: Message) -> None:
        """Claim before Celery sees the message, to save two trips between threads."""
        task: CallTask = self.app.tasks[delivery.queue]
        attempt = task.new_attempt(delivery.call_id, message.body[1]["attempt"], message.headers)
        slots, pool = self._place_for(delivery)
        message.headers[CLAIMED] = attempt
        pool.expected.add(message)

        def on_reply(_: object) -> None:
            if not attempt.claim.granted:
                attempt.abandon()
                slots.release()
                pool.expected.discard(message)
                return
            slots.mark_unstarted()
            self._claimed.append((delivery, message))
            if len(self._claimed) <= 1:
                pool.loop.call_soon_threadsafe(self._start_claimed)

        attempt.claim.acquire().add_done_callback(on_reply)

    def _start_claimed(self) -> None:
        used = set()
        while self._claimed:
            delivery, message = self._claimed.popleft()
            slots, pool = self._place_for(delivery)
            self._dispatch(delivery, message)
            pool.expected.discard(message)
            used.add(slots)
        for slots in used:
            slots.mark_started()

    def _on_wake_up(self) -> None:
        self._wake_up.recv(4096)
        while self._waiting:
            self._dispatch(*self._waiting.popleft())

    def _dispatch(self, delivery: Delivery, message: Message) -> None:
        """Give the message to Celery, which calls `release` when the task is over."""
        slots, _ = self._place_for(delivery)

        def release(*_: object) -> None:
            if isinstance(attempt := message.headers.pop(CLAIMED, None), Attempt):
                attempt.abandon()
            slots.release()

        try:
            self.strategies[delivery.queue](message, None, release, release, self.on_task_message)
        except Exception as error:
            delivery.reject(
                f"Celery refused a message on {delivery.queue}: {type(error).__name__}."
            )
            release()
