"""Tells the servers that AmazeGraph cannot use by their answer to `HELLO`."""

from collections.abc import Mapping
from typing import Any

from redis import exceptions

from amaze.redis.address import Address

CLUSTER_FIX = (
    "AmazeGraph cannot use cluster mode, as its scripts change many keys at once. Use a server "
    "with cluster mode off, which ElastiCache Serverless and MemoryDB don't offer."
)
REPLICA_FIX = "Point AMAZE_BROKER_URL at the primary, or at the sentinels with sentinel://."


class WrongServer(exceptions.RedisError):
    """The URL leads to a kind of server that cannot be a broker."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


class Replica(WrongServer):
    """Unlike the other kinds, a replica may be what a URL leads to for a moment in a failover."""


def check(address: Address, hello: Mapping[bytes, Any]) -> None:
    mode = hello.get(b"mode")
    if mode == b"cluster":
        raise WrongServer("it is in cluster mode", CLUSTER_FIX)
    if mode == b"sentinel" and address.master_name is None:
        raise WrongServer("it is a sentinel", "Start AMAZE_BROKER_URL with sentinel://.")
    if hello.get(b"role") == b"replica":
        raise Replica("it is a replica", REPLICA_FIX)
