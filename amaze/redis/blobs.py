"""Keeps large values in Redis, once each, for as long as a call holds them."""

import asyncio
from typing import Any

from amaze.errors import BrokerUnavailable
from amaze.redis import scripts
from amaze.redis.client import Link
from amaze.protocol import codec
from amaze.protocol.codec import blobs as shared
from amaze.protocol.codec import Payload
from amaze.protocol.codec.blobs import Blob


class BlobStore:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._uploads: dict[str, asyncio.Future[Any]] = {}
        self._downloads: dict[str, asyncio.Future[Blob]] = {}

    async def store(self, call_id: str, parcel: Payload) -> None:
        for value in parcel.shared:
            if not await self._link.run(scripts.HOLD, call_id, value.digest):
                await asyncio.shield(self._uploads.get(value.digest) or self._upload(value))

    async def fetch(self, head: bytes) -> Payload:
        found = []
        for digest in codec.digests(head):
            value = shared.held(digest)
            if value is None:
                if digest not in self._downloads:
                    self._downloads[digest] = self._link.spawn(self._download(digest))
                value = await asyncio.shield(self._downloads[digest])
            found.append(value)
        return Payload(head, found)

    async def _download(self, digest: str) -> Blob:
        try:
            data = await self._link.execute("HGET", _key(digest), "data")
        finally:
            del self._downloads[digest]
        if data is None:
            raise BrokerUnavailable(
                f"A large value has gone from the broker at {self._link.address}. "
                "Check that its maxmemory-policy is noeviction."
            )
        return shared.received(digest, data)

    def _upload(self, value: Blob) -> asyncio.Future[Any]:
        key = _key(value.digest)
        # A plain command, as Lua would copy and hash the data once more.
        upload = self._uploads[value.digest] = self._link.execute("HSET", key, "data", value.data)
        upload.add_done_callback(lambda _: self._uploads.pop(value.digest))
        self._link.execute("EXPIRE", key, scripts.KEEP_SECONDS)
        return upload


def digest_list(parcel: Payload) -> str:
    return " ".join(value.digest for value in parcel.shared)


def _key(digest: str) -> str:
    return f"amaze:value:{digest}"
