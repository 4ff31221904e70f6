"""Keeps large values (blobs) in Redis, once each, for as long as a call holds them."""

import asyncio
from typing import TYPE_CHECKING, Any

from amaze.errors import BrokerUnavailable
from amaze.protocol import codec, keys
from amaze.protocol.codec import Payload, blobs
from amaze.protocol.codec.blobs import Blob
from amaze.redis import scripts

if TYPE_CHECKING:
    from amaze.redis.client import BrokerClient


class BlobStore:
    def __init__(self, client: "BrokerClient") -> None:
        self._client = client
        self._commands = client.commands
        self._uploads: dict[str, asyncio.Future[Any]] = {}
        self._downloads: dict[str, asyncio.Future[Blob]] = {}

    async def store(self, call_id: str, payload: Payload) -> None:
        for value in payload.blobs:
            if not await self._commands.run(scripts.HOLD, call_id, value.digest):
                await asyncio.shield(self._uploads.get(value.digest) or self._upload(value))

    async def fetch(self, head: bytes) -> Payload:
        found = []
        for digest in codec.digests(head):
            value = blobs.held(digest)
            if value is None:
                if digest not in self._downloads:
                    self._downloads[digest] = self._client.io.spawn(self._download(digest))
                value = await asyncio.shield(self._downloads[digest])
            found.append(value)
        return Payload(head, found)

    async def _download(self, digest: str) -> Blob:
        try:
            data = await self._commands.execute("HGET", keys.BLOB + digest, "data")
        finally:
            del self._downloads[digest]
        if data is None:
            raise BrokerUnavailable(
                f"A large value has gone from the broker at {self._client.address}. "
                "Check that its maxmemory-policy is noeviction."
            )
        return blobs.received(digest, data)

    def _upload(self, value: Blob) -> asyncio.Future[Any]:
        key = keys.BLOB + value.digest
        # A plain command, as Lua would copy and hash the data once more.
        upload = self._uploads[value.digest] = self._commands.execute(
            "HSET", key, "data", value.data
        )
        upload.add_done_callback(lambda _: self._uploads.pop(value.digest))
        self._commands.execute("EXPIRE", key, keys.KEEP_SECONDS)
        return upload
