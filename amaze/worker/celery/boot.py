"""Starts and stops a worker: Celery's, with AmazeGraph's handlers, pool and fetcher."""

import gc
import logging
import os
import socket
from typing import Any

from celery import concurrency, signals
from celery.apps import worker
from celery.utils.nodenames import default_nodename
from celery.utils.text import str_to_list

from amaze import settings, tracing
from amaze.cache.store import CacheDeclaration
from amaze.errors import AmazeGraphError, ConfigurationError
from amaze.handlers.registry import Registration
from amaze.redis import clients, membership
from amaze.redis.membership import WorkerStatus
from amaze.settings import log
from amaze.worker import discovery
from amaze.worker.attempt import ServedQueue
from amaze.worker.celery.app import App, from_command_line
from amaze.worker.celery.consumer import Consumer
from amaze.worker.celery.pool import AsyncioPool
from amaze.worker.celery.task import CallTask
from amaze.worker.claims import OpenClaims
from amaze.worker.fetcher import Fetcher
from amaze.worker.heartbeat import Heartbeat
from amaze.worker.langgraph.handler import Handler
from amaze.worker.middleware import logs, stack
from amaze.worker.reaper import Reaper
from amaze.worker.slots import Slots

_CONCURRENCY = 100
_CELERY_POOLS = ("prefork", "threads", "solo")


class Worker(worker.Worker):
    app: App

    def __init__(self, app: App | None = None, hostname: str | None = None, **options: Any) -> None:
        self.app = app or self.app
        self.slots = Slots(self._capacity)
        self._fetcher: Fetcher | None = None
        self._leaving = False
        if hostname in (None, default_nodename(None)) and not from_command_line("hostname"):
            hostname = f"amaze-{os.getpid()}@{socket.gethostname()}"
        try:
            settings.check()
            self._pool_name = _pool_name()
            self._registrations = self._find_handlers(options)
            self._register_tasks(default_nodename(hostname))
            membership.check_broker(self.app.address)
            self.app.check_access(self._served)
        except AmazeGraphError as error:
            raise SystemExit(f"Error: {error}") from None
        logs.label_records(self.app)
        super().__init__(self.app, hostname, **self._with_defaults(options))
        # Last, so that a tracer provider which the application sets on these signals wins.
        if self._pool_name == "prefork":
            signals.worker_process_init.connect(_start_tracing)
        else:
            _start_tracing()

    def on_consumer_ready(self, consumer: Consumer) -> None:
        for name in ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"):
            if os.environ.get(name, self.app.broker_url) != self.app.broker_url:
                log.warning("%s is ignored. AMAZE_BROKER_URL says %s.", name, self.app.address)
        signals.worker_shutting_down.connect(self._stop_taking_calls)
        client = clients.acquire(self.app.broker_url)
        self._fetcher = Fetcher(client, consumer, self._consuming)
        self.slots.changed = self._fetcher.wake
        status = WorkerStatus(self.hostname, os.getpid(), self._pool_name, self.concurrency)
        self._heartbeat = Heartbeat(client, status, self._descriptors, self._consuming)
        for queue, served in self._served.items():
            client.singleton(OpenClaims).uphold(queue, served.limits)
        terms = {queue: entry.cache_terms for queue, entry in self._registrations.items()}
        client.add_tasks(CacheDeclaration(client, terms), self._fetcher, self._heartbeat)
        client.add_tasks(Reaper(client, [q for q, s in self._served.items() if any(s.limits)]))
        # What the imports made is here to stay, and a full collection would walk all of it.
        gc.freeze()
        super().on_consumer_ready(consumer)

    def emit_banner(self) -> None:
        """Celery's own lists exchanges and events that play no part here, and garbles the URL."""
        print(
            f"{self.hostname} serves {', '.join(self._served)} from {self.app.address} "
            f"({self._pool_name} pool, {self.concurrency} at once)",
            flush=True,
        )

    def signal_consumer_close(self) -> None:
        self._stop_taking_calls()
        if self._fetcher:
            self.consumer.hand_back()
        super().signal_consumer_close()

    def _stop_taking_calls(self, **_: object) -> None:
        self._leaving = True
        if self._fetcher:
            self._heartbeat.announce()

    def _capacity(self) -> int:
        # A prefork pool that has stopped cannot say how many processes it has.
        return 0 if self._leaving else int(self.pool.num_processes)

    def _consuming(self) -> list[str]:
        selected = self.app.amqp.queues.consume_from
        return [] if self._leaving else [queue for queue in self._served if queue in selected]

    def _find_handlers(self, options: dict[str, Any]) -> dict[str, Registration]:
        modules, queues = (_names(options.get(name)) for name in ("include", "queues"))
        if modules or self.app.discovers:
            discovery.import_handlers(modules)
        return discovery.handlers_for(queues)

    def _register_tasks(self, name: str) -> None:
        slots = self.slots if self._pool_name == "asyncio" else None
        queues = frozenset(self._registrations)
        self._served: dict[str, ServedQueue] = {}
        self._descriptors: dict[str, dict[str, Any]] = {}
        for queue, entry in self._registrations.items():
            handler = Handler(queue, entry.handler)
            middleware = stack.for_queue(queue, entry)
            self._served[queue] = ServedQueue(
                handler, entry.limits, middleware, name, queues, slots
            )
            self._descriptors[queue] = {
                "version": entry.version,
                "cache_ttl": entry.cache_ttl,
                "limits": entry.limits._asdict(),
                "fields": handler.fields,
            }
            self.app.register_task(CallTask(self.app, self._served[queue]))

    def _with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        options = options | {
            "include": None,
            "queues": list(self._served),
            "consumer_cls": Consumer,
            # Both are for revokes and clocks among peers, and cost a second and constant traffic.
            "without_mingle": True,
            "without_gossip": True,
        }
        level = os.environ.get("LOG_LEVEL", "").strip().upper()
        if level in logging.getLevelNamesMapping() and not from_command_line("loglevel"):
            options["loglevel"] = level
        if self._pool_name == "asyncio":
            options["pool"] = AsyncioPool
        if self._pool_name in ("asyncio", "threads"):
            options["concurrency"] = options.get("concurrency") or _CONCURRENCY
        return options


def _start_tracing(**_: object) -> None:
    if tracing.is_on(tracing.WORKER):
        from amaze.tracing import provider

        # A prefork child ends without running its exit handlers.
        signals.worker_process_shutdown.connect(provider.flush)


def _names(given: Any) -> list[str]:
    return [name.strip() for name in str_to_list(given) or () if name.strip()]


def _pool_name() -> str:
    if not (chosen := from_command_line("pool")):
        return "asyncio"
    for name in _CELERY_POOLS:
        if chosen is concurrency.get_implementation(name):
            return name
    raise ConfigurationError(
        f"That pool cannot run handlers. Leave out --pool, or use {', '.join(_CELERY_POOLS)}."
    )
