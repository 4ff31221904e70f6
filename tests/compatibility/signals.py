"""Named signals between a test, its drivers and its handlers, sent through the test's Redis."""

import json
import os
import time

import redis
import redis.asyncio

from tests.compatibility.versions import PATIENCE


def send(name, value=None):
    with redis.Redis.from_url(os.environ["AMAZE_BROKER_URL"]) as client:
        key = f"signal:{name}"
        client.pipeline().rpush(key, json.dumps(value)).expire(key, 600).execute()


def receive(name):
    """Wait for one signal of that name, and return its value."""
    with redis.Redis.from_url(os.environ["AMAZE_BROKER_URL"], socket_timeout=None) as client:
        return _value(name, client.blpop(f"signal:{name}", PATIENCE))


async def areceive(name):
    url = os.environ["AMAZE_BROKER_URL"]
    async with redis.asyncio.Redis.from_url(url, socket_timeout=None) as client:
        return _value(name, await client.blpop(f"signal:{name}", PATIENCE))


def _value(name, popped):
    assert popped, f"the signal {name!r} never came"
    return json.loads(popped[1])


def until(condition):
    """Poll for what no process can signal."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
