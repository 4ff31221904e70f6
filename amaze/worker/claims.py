"""The claims that a process holds on one broker, and the upkeep of their queues' limits."""

import asyncio
import itertools
import json
from typing import TYPE_CHECKING

from amaze.protocol import suspects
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
        self._quiet_drivers: set[str] = set()
        """The drivers that have stopped renewing their lease, and may be frozen."""
        self._unresponsive: set[str] = set()
        """Those of the quiet drivers that have also left a request unanswered."""
        self._suspects: set[Claim] = set()
        self._lone_suspect: Claim | None = None
        """A suspect whose driver believes that no other call runs in this process."""
        self._numbers = itertools.count(1)
        self._latest = 0
        """The highest number among the tokens that have asked for a call."""

    def next_token(self) -> str:
        return f"{self._client.id}:{next(self._numbers)}"

    def uphold(self, queue: str, limits: Limits) -> None:
        """From now on, let in the calls that `limits` held back."""
        if any(limits):
            self._limited[queue] = limits

    def add(self, claim: "Claim") -> bool:
        """Returns False for a suspect that may not run beside those which run here."""
        if claim.deaths >= suspects.SUSPECT_AFTER:
            # A sync handler may hang long after its call has ended, and must not keep others out.
            going = (each for each in self._suspects if not each.has_ended)
            # A durable run may wait for a call that is a suspect too, so each kind has its group.
            group = {claim, *(each for each in going if type(each) is type(claim))}
            if len(group) > suspects.group_size(max(each.deaths for each in group)):
                return False
            self._suspects.add(claim)
        if lone := self._lone_suspect:
            self._lone_suspect = None
            lone.report_company()
        self._by_token[claim.token] = claim
        self._latest = max(self._latest, int(claim.token.rpartition(":")[2]))
        self.uphold(claim.queue, claim.limits)
        return True

    def acquit(self, claim: "Claim") -> None:
        self._suspects.discard(claim)

    def tokens(self) -> list[str]:
        return list(self._by_token)

    def watch_for_company(self, suspect: "Claim") -> None:
        if len(self._by_token) > 1:
            suspect.report_company()
        else:
            self._lone_suspect = suspect

    def is_unresponsive(self, driver: str, *, has_waited: bool) -> bool:
        """For any thread. Once one request has waited in vain, the driver's others need not."""
        if has_waited and driver in self._quiet_drivers:
            self._unresponsive = self._unresponsive | {driver}
        return driver in self._unresponsive

    def remove(self, claim: "Claim") -> None:
        self._by_token.pop(claim.token, None)
        self._suspects.discard(claim)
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
            self._quiet_drivers = self._unresponsive = set()
            return
        if resync:
            for claim in claims:
                claim.flush(always=True)
        drivers = list({claim.driver for claim in claims})
        orphans = [claim.call_id for claim in claims if claim.driver in self._dead_drivers]
        found = await self._commands.run(scripts.ORPHANS, json.dumps(drivers), json.dumps(orphans))
        self._dead_drivers, self._quiet_drivers = ({d.decode() for d in each} for each in found)
        self._unresponsive = self._unresponsive & self._quiet_drivers

    def _admit(self, queue: str) -> None:
        tokens = [claim.token for claim in list(self._by_token.values()) if claim.queue == queue]
        limits = self._limited[queue]
        admitted = self._commands.run(scripts.ADMIT, queue, *limits, self._latest, *tokens)
        admitted.add_done_callback(lambda _: self._admit_later(queue, admitted.result()))

    def _admit_later(self, queue: str, wait_ms: int | None) -> None:
        if timer := self._admit_timers.pop(queue, None):
            timer.cancel()
        if wait_ms is not None and wait_ms / 1000 < TICK:
            delay = max(wait_ms / 1000, _SHORTEST_ADMIT_DELAY)
            self._admit_timers[queue] = self._client.io.loop.call_later(delay, self._admit, queue)
