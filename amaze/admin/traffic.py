"""How many calls each queue has had, and how they went."""

from typing import Any

from amaze.protocol import keys
from amaze.redis import clock
from amaze.runlog.counters import Counters


class Traffic:
    def __init__(self, client: Any) -> None:
        self._client = client

    def totals(self) -> dict[str, Counters]:
        queues = self._client.zrange(keys.MEASURED, 0, -1)
        counters = self._read([keys.TOTALS + queue for queue in queues])
        return dict(zip(queues, counters, strict=True))

    def by_minute(self, minutes: int) -> dict[str, list[Counters]]:
        """For each queue with recent calls, the counters of each minute. The last is under way."""
        last = int(clock.now(self._client) // 60)
        span = range(last - minutes + 1, last + 1)
        return {
            queue: self._read([f"{keys.MINUTE}{minute}:{queue}" for minute in span])
            for queue in self._client.zrangebyscore(keys.MEASURED, span[0] * 60, "+inf")
        }

    def _read(self, names: list[str]) -> list[Counters]:
        pipeline = self._client.pipeline(transaction=False)
        for name in names:
            pipeline.hgetall(name)
        return [
            Counters({counter: float(amount) for counter, amount in counters.items()})
            for counters in pipeline.execute()
        ]
