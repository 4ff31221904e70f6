"""Finds the broker, connects tools to it, and explains why using it failed."""

import asyncio
import os
import re
import ssl
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, InvalidResponse, NoPermissionError, RedisError
from redis.maint_notifications import MaintNotificationsConfig
from redis.retry import Retry

from amaze.errors import BrokerUnavailable
from amaze.redis import sentinel
from amaze.redis.address import TLS_FILES, Address

FAILURES = (RedisError, OSError)
TIMEOUT = 5

_DENIALS = ("ACL failure", "no permissions", "No permissions", "executing the script can't")


def locate(address: Address) -> tuple[str, int]:
    """The server's host and port. With Sentinel this asks, and blocks."""
    if address.master_name is None:
        return address.hosts[0]
    # The caller's thread may run an event loop already.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, sentinel.locate(address)).result()


def client(address: Address) -> redis.Redis:
    """A blocking client that fails at once, for tools."""
    host, port = locate(address)
    return redis.Redis(
        host,
        port,
        address.db,
        username=address.username,
        password=address.password,
        protocol=3,
        socket_timeout=TIMEOUT,
        socket_connect_timeout=TIMEOUT,
        retry=Retry(NoBackoff(), 0),
        maint_notifications_config=MaintNotificationsConfig(enabled=False),
        ssl=bool(address.tls),
        **address.tls,
    )


def is_refusal(error: BaseException) -> bool:
    """Whether trying again is pointless until someone changes the URL or the server."""
    return isinstance(error, AuthenticationError | InvalidResponse) or _is_denial(error)


def unavailable(address: Address, error: BaseException, lasting: float = 0) -> BrokerUnavailable:
    reason = " ".join(str(error).split()).rstrip(".") or "no answer"
    # Where a script failed is of no use to someone who did not write it.
    reason = re.sub(r" script: [0-9a-f]{40}, on @.*", "", reason)
    for secret in filter(None, (address.password, address.options.get("sentinel_password"))):
        reason = reason.replace(secret, "***")
    span = f" for {lasting:.0f} s" if lasting >= TIMEOUT else ""
    fix = _fix(address, error)
    return BrokerUnavailable(f"Could not use the broker at {address}{span} ({reason}). {fix}")


def _is_denial(error: BaseException) -> bool:
    """Inside a script, an ACL's refusal is an error like any other."""
    return isinstance(error, NoPermissionError) or (
        isinstance(error, redis.ResponseError) and any(text in str(error) for text in _DENIALS)
    )


def _fix(address: Address, error: BaseException) -> str:
    if isinstance(error, sentinel.SentinelRefused):
        return "Check sentinel_password in AMAZE_BROKER_URL."
    if isinstance(error, sentinel.UnknownMaster):
        return "Check master_name in AMAZE_BROKER_URL."
    if isinstance(error, AuthenticationError):
        return "Check the user and password in AMAZE_BROKER_URL."
    if _is_denial(error):
        return "Give the user the permissions that docs/securing.md lists."
    if "DB index" in str(error):
        return "Check the database number in AMAZE_BROKER_URL."
    if isinstance(error, InvalidResponse | redis.ResponseError):
        return "Check that it is Redis or Valkey 7.0 or later, and accepts writes."
    return _tls_fix(address, error) or "Check AMAZE_BROKER_URL, or start one with `amaze broker`."


def _tls_fix(address: Address, error: BaseException) -> str | None:
    for option in TLS_FILES:
        if (path := address.options.get(option)) and not os.access(path, os.R_OK):
            return f"Check {option} in AMAZE_BROKER_URL: {path} cannot be read."
    # redis-py keeps only the text of the error that it met.
    text = str(error).lower()
    if "certificate verify failed" in text:
        return "Check ssl_ca_certs in AMAZE_BROKER_URL, and the names in the server's certificate."
    hung_up = any(word in text for word in ("closed", "reset", "broken pipe"))
    if address.tls and (hung_up or isinstance(error, ssl.SSLError) or "ssl" in text):
        return "Check that it is up and speaks TLS, and check ssl_certfile and ssl_keyfile."
    if hung_up:
        return "Check that it is up. If it speaks TLS, use rediss:// in AMAZE_BROKER_URL."
    return None
