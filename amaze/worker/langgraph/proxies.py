"""The driver's checkpointer and store, as a handler on the worker sees them."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, Op, Result

from amaze.handlers.configurable import PRIVATE_PREFIX
from amaze.worker.rpc import Channel
from amaze.protocol.codec.tree import DropUnsendable

SAVER_METHODS = (
    "get_tuple",
    "list",
    "put",
    "put_writes",
    "delete_thread",
    "delete_for_runs",
    "copy_thread",
    "prune",
    "get_delta_channel_history",
    "get_transcript",
)

_version_styles: dict[type, str] = {}


def version_style(saver: BaseCheckpointSaver[Any]) -> str:
    """How the saver numbers versions. The worker need not ask for those that it can make itself."""
    cls = type(saver)
    if cls not in _version_styles:
        if cls.get_next_version is BaseCheckpointSaver.get_next_version:
            _version_styles[cls] = "count"
        elif re.fullmatch(r"0{31}1\.[0-9.e-]{16,}", str(saver.get_next_version(None, None))):
            _version_styles[cls] = "count and random"
        else:
            _version_styles[cls] = "own"
    return _version_styles[cls]


def _forwarded(method: str) -> tuple[Any, Any]:
    def call(self: "DriverSaver", *args: Any, **kwargs: Any) -> Any:
        return self._line.ask("checkpointer", **_request(method, args, kwargs))

    async def acall(self: "DriverSaver", *args: Any, **kwargs: Any) -> Any:
        return await self._line.aask("checkpointer", **_request(method, args, kwargs))

    return call, acall


def _request(method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    if "config" in kwargs:
        kwargs["config"] = _coordinates(kwargs["config"])
    elif args and isinstance(args[0], dict):
        args = (_coordinates(args[0]), *args[1:])
    return {"method": method, "checkpoint": args, "options": kwargs}


def _coordinates(config: dict[str, Any] | None) -> Any:
    """What savers read of a config, which is otherwise full of live objects."""
    if not config:
        return config
    entries = config.get("configurable", {}).items()
    return {
        "configurable": DropUnsendable("", {k: v for k, v in entries if not k.startswith(PRIVATE_PREFIX)}),
        "metadata": DropUnsendable("", config.get("metadata") or {}),
    }


class DriverSaver(BaseCheckpointSaver[Any]):
    def __init__(self, line: Channel, versions: str) -> None:
        self._line = line
        self._versions = versions

    get_tuple, aget_tuple = _forwarded("get_tuple")
    put, aput = _forwarded("put")
    put_writes, aput_writes = _forwarded("put_writes")
    delete_thread, adelete_thread = _forwarded("delete_thread")
    delete_for_runs, adelete_for_runs = _forwarded("delete_for_runs")
    copy_thread, acopy_thread = _forwarded("copy_thread")
    prune, aprune = _forwarded("prune")
    get_transcript, aget_transcript = _forwarded("get_transcript")
    get_delta_channel_history, aget_delta_channel_history = _forwarded("get_delta_channel_history")
    _list, _alist = _forwarded("list")

    def list(self, *args: Any, **kwargs: Any) -> Iterator[CheckpointTuple]:
        yield from self._list(*args, **kwargs)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._alist(*args, **kwargs):
            yield saved

    def get_next_version(self, current: Any, channel: None) -> Any:
        if self._versions == "count":
            return super().get_next_version(current, channel)
        if self._versions == "count and random":
            return InMemorySaver.get_next_version(self, current, channel)  # type: ignore[arg-type]
        return self._line.ask("next_version", current=current)


class DriverStore(BaseStore):
    def __init__(self, line: Channel, supports_ttl: bool, ttl_config: Any) -> None:
        self._line = line
        self.supports_ttl = supports_ttl
        self.ttl_config = ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._line.ask("store", store=list(ops))  # type: ignore[no-any-return]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._line.aask("store", store=list(ops))  # type: ignore[no-any-return]
