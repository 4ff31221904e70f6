"""Keeps large values (blobs) in Redis, once each, for as long as a call holds them."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from amaze.errors import BrokerUnavailable
from amaze.protocol import codec, keys
from amaze.protocol.codec import Payload, blobs
from amaze.protocol.codec.blobs import Blob
from amaze.redis import scripts
from amaze.redis.side_line import SideLine

if TYPE_CHECKING:
    from amaze.redis.client import BrokerClient

_HUGE = 2**20
_MAX_UPLOADS = 3


class BlobStore:
    """Blobs travel on two connections of their own: one for huge blobs, and one for the rest."""

    def __init__(self, client: "BrokerClient") -> None:
        self._client = client
        self._commands = client.commands
        self._prefix = keys.BLOB
        self._large, self._huge = SideLine(client), SideLine(client)
        self._uploads: dict[str, asyncio.Future[None]] = {}
        self._downloads: dict[str, asyncio.Future[Blob]] = {}

    async def store(self, call_id: str, payload: Payload) -> None:
        """Hold the payload's blobs for a call, and upload those that Redis lacks."""
        missing = await self._hold(call_id, payload.blobs)
        for _ in range(_MAX_UPLOADS):
            if not missing:
                return
            for blob in missing:
                if blob.digest not in self._uploads:
                    self._uploads[blob.digest] = self._client.io.spawn(self._upload(blob))
            await asyncio.shield(asyncio.gather(*(self._uploads[blob.digest] for blob in missing)))
            # An upload that was under way may have been released by its own call since.
            missing = await self._hold(call_id, missing)
        if missing:
            raise self._gone()

    async def fetch(self, head: bytes) -> Payload:
        digests = codec.digests(head)
        found = {digest: blob for digest in digests if (blob := blobs.held(digest))}
        if missing := [digest for digest in digests if digest not in found]:
            for digest in missing:
                if digest not in self._downloads:
                    self._downloads[digest] = self._client.io.spawn(self._download(digest))
            downloads = asyncio.gather(*(self._downloads[digest] for digest in missing))
            found.update(zip(missing, await asyncio.shield(downloads), strict=True))
        return Payload(head, [found[digest] for digest in digests])

    async def _hold(self, call_id: str, wanted: Sequence[Blob]) -> list[Blob]:
        """Returns the blobs whose data Redis lacks."""
        holds = (self._commands.run(scripts.HOLD, call_id, blob.digest) for blob in wanted)
        present = await asyncio.gather(*holds)
        return [blob for blob, is_there in zip(wanted, present, strict=True) if not is_there]

    async def _upload(self, blob: Blob) -> None:
        key, line = self._prefix + blob.digest, self._line_for(blob.size)
        try:
            # A plain command, as Lua would copy and hash the data once more.
            await asyncio.gather(
                line.execute("HSET", key, "data", blob.for_broker()),
                line.execute("EXPIRE", key, keys.KEEP_SECONDS),
            )
        finally:
            del self._uploads[blob.digest]
        # This names no call, so it deletes the blob only if all its calls have ended meanwhile.
        self._commands.run(scripts.RELEASE, "", blob.digest)

    async def _download(self, digest: str) -> Blob:
        key = self._prefix + digest
        try:
            size = await self._commands.execute("HSTRLEN", key, "data")
            data = await self._line_for(size).execute("HGET", key, "data")
        finally:
            del self._downloads[digest]
        if data is None:
            raise self._gone()
        return blobs.received(digest, data)

    def _line_for(self, size: int) -> SideLine:
        return self._huge if size >= _HUGE else self._large

    def _gone(self) -> BrokerUnavailable:
        return BrokerUnavailable(
            f"A large value has gone from the broker at {self._client.address}. "
            "Check that its maxmemory-policy is noeviction."
        )
