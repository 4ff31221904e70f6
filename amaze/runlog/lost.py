"""Ends the runs of dead drivers in the run log, which those drivers can no longer do.

Readers work the same ending out for themselves, and so need not wait for it to be written.
"""

import asyncio
import contextlib
import json
import time

from amaze.protocol import keys
from amaze.redis import connection, scripts
from amaze.redis.client import BrokerClient

ENDING = {
    "event": "run-end",
    "status": "failed",
    "error": "The driver died, or exited, before the run ended.",
    "error_kind": "proxy_block",
}

SWEEP_EVERY = 60


class LostRunSweeper:
    """Every process that writes the run log has one. One of them sweeps in each `SWEEP_EVERY`."""

    def __init__(self, client: BrokerClient) -> None:
        self._client = client
        self._swept_at = time.monotonic()
        self._sweep: asyncio.Future[None] | None = None

    def sweep_if_due(self) -> None:
        is_idle = not self._sweep or self._sweep.done()
        if is_idle and time.monotonic() - self._swept_at >= SWEEP_EVERY:
            self._swept_at = time.monotonic()
            self._sweep = self._client.io.spawn(self._end_lost_runs())

    async def _end_lost_runs(self) -> None:
        commands = self._client.commands
        # The next sweep makes up for one that Redis refuses.
        with contextlib.suppress(*connection.FAILURES):
            if not await commands.execute("SET", keys.SWEPT, 1, "NX", "EX", SWEEP_EVERY):
                return
            if lost := await commands.run(scripts.LOST_RUNS):
                ends = (part for run_id, _, ended_at in lost for part in (run_id, ended_at))
                await commands.run(scripts.FAIL_RUNS, json.dumps(ENDING), *ends)
