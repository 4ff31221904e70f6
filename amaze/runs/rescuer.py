"""Does for a queue's durable runs what a driver does for its calls, as no caller is watching."""

import asyncio
import json
from collections.abc import Iterable
from typing import Any

from amaze import settings
from amaze.errors import WorkerLost
from amaze.protocol import keys, message, run, suspects
from amaze.protocol.outcome import Outcome
from amaze.redis import scripts
from amaze.redis.client import BrokerClient
from amaze.redis.periodic import PeriodicTask
from amaze.runs.claim import ending
from amaze.settings import log
from amaze.worker.claims import OpenClaims

_TICKS_BETWEEN_OWN_CHECKS = 6


class Rescuer(PeriodicTask):
    """Every worker that serves the queues has one. The claim's token lets just one of them act."""

    def __init__(self, client: BrokerClient, queues: Iterable[str]) -> None:
        self._commands = client.commands
        self._claims = client.singleton(OpenClaims)
        # A build's run is left to that build's workers, as no other could go on with it.
        steps = {keys.step_of(run.STEP, build) for build in ("", settings.build())}
        self._lists = [(queue, step) for queue in queues for step in steps]
        self._ticks = 0

    async def tick(self, *, resync: bool) -> None:
        self._ticks += 1
        # After a failover, Redis may believe that this worker has a run which it has ended.
        checks_own = resync or self._ticks % _TICKS_BETWEEN_OWN_CHECKS == 0
        if checks_own:
            await self._commands.run(scripts.CLOSE_RUN_LOG)
        for queue, step in self._lists:
            own = json.dumps(self._claims.tokens()) if checks_own else ""
            lost = await self._commands.run(scripts.RESCUE_RUNS, queue, step, own)
            # If the script was sent again, this worker may have made claims since.
            held = set(self._claims.tokens()) if lost else ()
            rescues = [self._rescue(queue, *each) for each in lost if each[2].decode() not in held]
            if count := sum(map(bool, await asyncio.gather(*rescues))):
                log.warning("Rescued %d of the runs of %s, whose worker was lost.", count, queue)

    def _rescue(
        self, queue: str, call: bytes, attempt: int, token: bytes, deaths: int, entry: bytes
    ) -> asyncio.Future[Any]:
        deaths += 1
        if deaths < suspects.MAX_DEATHS:
            entry = message.for_attempt(entry, attempt + 1, deaths)
            return self._commands.run(scripts.REQUEUE_RUN, call, attempt, token, deaths, entry)
        error = WorkerLost(
            f"{deaths} workers died under one step of a run of {queue}, the last with no other "
            "suspect running. Look in their logs for a crash, and check whether they ran out of "
            "memory."
        )
        outcome = Outcome(error=error).pack(to="the run's readers")
        return self._commands.run(
            scripts.FINISH_RUN,
            *(call, attempt, token, "failed", f"WorkerLost: {error}"),
            *ending(call.decode(), outcome),
        )
