"""A call's dealings with the cache: to be answered from it, or else to add to it."""

from collections.abc import Sequence
from typing import Any

from amaze.errors import AmazeGraphError
from amaze.driver.events import AsyncEventQueue, BlockingEventQueue
from amaze.cache import store as cache
from amaze.cache.key import CacheKey
from amaze.redis.client import Link
from amaze.protocol import codec
from amaze.protocol.codec import Payload

_PATIENCE = 2


class CacheLookup:
    def __init__(
        self, link: Link, queue: str, job: dict[str, Any], dropped: Sequence[str], *, resumed: bool
    ) -> None:
        self._dropped = dropped
        self.missed = False
        self._cache = cache.on(link)
        self._queue = queue
        self._state, self._context = job["state"], job["context"]
        self._configurable = job["configurable"]
        self._eligible = not resumed
        self._question: CacheKey | None = None

    async def recall(self, mailbox: AsyncEventQueue | BlockingEventQueue) -> Payload | None:
        if not self._eligible or not await mailbox.wait(
            self._cache.is_used(self._queue), _PATIENCE
        ):
            return None
        head = await mailbox.wait(self._cache.look_up(self._queue, self._ask().digest), _PATIENCE)
        self.missed = head is None
        return Payload(head) if head else None

    def forgo(self) -> None:
        """The outcome will not be the whole answer."""
        self._eligible = False

    def keep(self, ending: dict[str, Any]) -> None:
        if "worker" in ending:
            self._cache.note(self._queue, used="cache" in ending)
        if not self._eligible or "cache" not in ending or "error" in ending:
            return
        self.missed = True
        kept: dict[str, Any] = {key: ending[key] for key in ("update", "writes") if key in ending}
        question = self._ask()
        kept["update"] = question.shareable(kept["update"])
        try:
            head = codec.dump(kept, to="the cache", sharing=False).head
        except AmazeGraphError:
            return
        if not question.is_echoed_in(head):
            self._cache.remember(
                self._queue, question.digest, ending["cache"], head, kept["update"]
            )

    def _ask(self) -> CacheKey:
        if self._question is None:
            sparse = self._configurable
            # The handler never sees what did not cross, so its answer cannot depend on that.
            configurable = {
                key: value
                for key, value in sparse.entries.items()
                if not self._dropped or sparse.path_of(key) not in self._dropped
            }
            self._question = CacheKey(self._queue, self._state, self._context, configurable)
        return self._question
