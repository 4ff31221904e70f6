"""A cache that the driver's config hands down to subgraphs, as the worker sees it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.cache.base import BaseCache, FullKey, Namespace

from amaze.worker.rpc import Channel

CACHE_METHODS = ("get", "set", "clear")


class DriverCache(BaseCache[Any]):
    def __init__(self, line: Channel) -> None:
        self._line = line

    def get(self, keys: Sequence[FullKey]) -> Any:
        return self._line.ask("cache", method="get", entries=list(keys))

    async def aget(self, keys: Sequence[FullKey]) -> Any:
        return await self._line.aask("cache", method="get", entries=list(keys))

    def set(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self._line.ask("cache", method="set", entries=dict(pairs))

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        await self._line.aask("cache", method="set", entries=dict(pairs))

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self._line.ask("cache", method="clear", entries=namespaces)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await self._line.aask("cache", method="clear", entries=namespaces)
