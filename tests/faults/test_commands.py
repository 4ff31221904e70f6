"""Replies are matched to commands by their order, so one bad command must not shift the others."""

import asyncio

import pytest
from redis.exceptions import DataError

from amaze.redis import clients, scripts


@pytest.fixture
def client(served):
    client = clients.acquire(served.cluster.url)
    yield client
    clients.release(client)


@pytest.mark.parametrize("argument", ["caf\udce9", None, [1]], ids=repr)
def test_command_that_cannot_be_packed_fails_alone(client, argument):
    async def send():
        replies = [client.commands.execute("ECHO", each) for each in ("before", argument, "after")]
        return await asyncio.gather(*replies, return_exceptions=True)

    before, refused, after = client.io.submit(send()).result(60)

    assert (before, after) == (b"before", b"after")
    assert isinstance(refused, DataError)


def test_claim_that_gets_another_commands_reply_is_sent_again(client):
    async def claim():
        await client.commands.execute("PING")
        # A command with no waiter of its own shifts every later reply by one.
        client.commands._connection._transport.write(b"LRANGE nothing 0 -1\r\n")
        return await client.commands.run(
            scripts.CLAIM, "some-call", 1, "token", "faults.quick", 0, 0, 0
        )

    assert client.io.submit(claim()).result(60) == [b"some-call"]
