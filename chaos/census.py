"""What Redis and the processes hold while no run is under way."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil
import redis

from amaze.local.cluster import Worker

_OF_CALLS = ("call", "value", "task", "held", "running")
_OF_PROCESSES = ("lease", "inbox", "member", "workers", "nodes")
_SETTLE_SECONDS = 10
_MB = 2**20


class Census(NamedTuple):
    keys: Counter[str]
    without_expiry: int
    redis_mb: float
    redis_mb_without_history: float
    driver_mb: float
    worker_mb: float


def take(url: str, workers: Sequence[Worker]) -> Census:
    """Deletes the history, which would expire by itself, to see what else takes up memory."""
    client: Any
    with redis.Redis.from_url(url, decode_responses=True) as client:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            kinds = {key: _kind(key) for key in client.scan_iter(count=10_000)}
            if "calls" not in kinds.values() or time.monotonic() > deadline:
                break
            time.sleep(0.2)
        memory = client.info("memory")["used_memory"]
        ours = [key for key in kinds if not key.startswith("_kombu.")]
        pipeline = client.pipeline(transaction=False)
        for key in ours:
            pipeline.ttl(key)
        without_expiry = pipeline.execute().count(-1)
        if history := [key for key in kinds if kinds[key] == "history"]:
            client.delete(*history)
    # On a new connection, as Redis counts the buffers of the old one.
    with redis.Redis.from_url(url) as client:
        rest = client.info("memory")["used_memory"]
    return Census(
        Counter(kinds.values()),
        without_expiry,
        memory / _MB,
        rest / _MB,
        psutil.Process().memory_info().rss / _MB,
        max(psutil.Process(worker.pid).memory_info().rss for worker in workers) / _MB,
    )


def _kind(key: str) -> str:
    word = key.removeprefix("amaze:").partition(":")[0]
    if word in _OF_CALLS or key.startswith("chaos."):
        return "calls"
    return "processes" if word in _OF_PROCESSES or key.startswith("_kombu.") else "history"
