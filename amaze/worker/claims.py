"""The claims that a process holds on one broker, and the upkeep of their queues' limits."""

import asyncio
import itertools
import json
from typing import TYPE_CHECKING

from amaze.protocol.inbox import InboxKind, InboxMessage
from amaze.protocol.limits import Limits
from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.periodic import TICK, PeriodicTask

if TYPE_CHECKING:
    from amaze.worker.claim import Claim

_SHORTEST_ADMIT_DELAY = 0.02


class OpenClaims(PeriodicTask):
    """Hands each claim its inbox messages, admits held calls, and ends dead drivers' calls."""

    def __init__(self, client: BrokerClient) -> None:
        self._client = client
        self._commands = client.commands
        self._by_token: dict[str, Claim] = {}
        self._limited: dict[str, Limits] = {}
        self._admit_timers: dict[str, asyncio.TimerHandle] = {}
        self._dead_drivers: set[str] = set()
        self._numbers = itertools.count(1)

    def next_token(self) -> str:
        return f"{self._client.id}:{next(self._numbers)}"

    def uphold(self, queue: str, limits: Limits) -> None:
        """From now on, let in the calls that `limits` held back."""
        if any(limits):
            self._limited[queue] = limits

    def add(self, claim: "Claim") -> None:
        self._by_token[claim.token] = claim
        self.uphold(claim.queue, claim.limits)

    def remove(self, claim: "Claim") -> None:
        self._by_token.pop(claim.token, None)
        if claim.driver:  # The attempt ended without an outcome.
            self._commands.run(scripts.DISOWN, claim.call_id, claim.token)
        if claim.queue in self._limited and claim.granted:
            self._admit(claim.queue)

    def receive(self, message: InboxMessage) -> None:
        if claim := self._by_token.get(message.to):
            claim.receive(message)
        elif message.kind == InboxKind.RESYNC:
            self._commands.run(scripts.DISOWN, message.detail, message.to)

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
        dead = await self._commands.run(scripts.ORPHANS, json.dumps(drivers), json.dumps(suspects))
        self._dead_drivers = {driver.decode() for driver in dead}

    def _admit(self, queue: str) -> None:
        tokens = [claim.token for claim in list(self._by_token.values()) if claim.queue == queue]
        admitted = self._commands.run(scripts.ADMIT, queue, *self._limited[queue], *tokens)
        admitted.add_done_callback(lambda _: self._admit_later(queue, admitted.result()))

    def _admit_later(self, queue: str, wait_ms: int | None) -> None:
        if timer := self._admit_timers.pop(queue, None):
            timer.cancel()
        if wait_ms is not None and wait_ms / 1000 < TICK:
            delay = max(wait_ms / 1000, _SHORTEST_ADMIT_DELAY)
            self._admit_timers[queue] = self._client.io.loop.call_later(delay, self._admit, queue)
