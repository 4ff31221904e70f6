"""How many calls each queue has had, and how they went."""

import time
from typing import Any

from amaze.runlog.counters import Tally


class Traffic:
    def __init__(self, client: Any) -> None:
        self._client = client

    def totals(self) -> dict[str, Tally]:
        queues = self._client.zrange("amaze:measured", 0, -1)
        tallies = self._read([f"amaze:totals:{queue}" for queue in queues])
        return dict(zip(queues, tallies, strict=True))

    def by_minute(self, minutes: int) -> dict[str, list[Tally]]:
        """For each queue with recent calls, a tally for each minute. The last is under way."""
        last = int(time.time() // 60)
        span = range(last - minutes + 1, last + 1)
        return {
            queue: self._read([f"amaze:minute:{minute}:{queue}" for minute in span])
            for queue in self._client.zrangebyscore("amaze:measured", span[0] * 60, "+inf")
        }

    def _read(self, names: list[str]) -> list[Tally]:
        pipeline = self._client.pipeline(transaction=False)
        for name in names:
            pipeline.hgetall(name)
        return [
            Tally({counter: float(amount) for counter, amount in counters.items()})
            for counters in pipeline.execute()
        ]
