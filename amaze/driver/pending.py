"""The calls that a process waits for on one broker, which it releases in batches."""

from collections import deque
from typing import Generic, TypeVar

from amaze.redis import scripts
from amaze.redis.client import Link
from amaze.redis.blobs import BlobStore

C = TypeVar("C")

_BATCH = 256


class Roster(Generic[C]):
    def __init__(self, link: Link, values: BlobStore) -> None:
        self.link = link
        self.values = values
        self.by_id: dict[str, C] = {}
        self.finished: deque[str] = deque()
        """Calls that were released after their outcome. Any thread may add to it."""
        self._forgotten: list[str] = []

    def forget(self, call_id: str, digests: str, *, urgently: bool) -> None:
        self.by_id.pop(call_id, None)
        self._forgotten += call_id, digests
        if urgently or digests.strip():
            self.flush()

    def flush(self) -> None:
        """Release the calls that were forgotten, in one script."""
        while self.finished:
            call_id = self.finished.popleft()
            self.by_id.pop(call_id, None)
            self._forgotten += call_id, ""
        for start in range(0, len(self._forgotten), _BATCH):
            self.link.run(scripts.RELEASE, *self._forgotten[start : start + _BATCH])
        self._forgotten = []
