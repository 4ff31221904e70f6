"""Checkpointers that serve both `invoke` and `ainvoke`."""

import asyncio
import atexit
import os
import sqlite3
import time
from collections.abc import AsyncIterator
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from . import ROOT
from .setup import SetupError, require


class _OnThreads(BaseCheckpointSaver[Any]):
    """LangGraph's async savers need a running loop, which an import lacks."""

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.get_tuple, *args, **kwargs)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for found in await asyncio.to_thread(lambda: list(self.list(*args, **kwargs))):
            yield found

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await asyncio.to_thread(self.put_writes, *args, **kwargs)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)


def sqlite_memory(path: str) -> Any:
    package = "langgraph-checkpoint-sqlite"
    saver = require("langgraph.checkpoint.sqlite", package, "sqlite").SqliteSaver
    try:
        (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(ROOT / path, check_same_thread=False)
        connection.execute("PRAGMA schema_version").fetchall()
    except (OSError, sqlite3.Error) as error:
        advice = "Move it away, or set another memory.db_path."
        raise SetupError(f"{path} cannot hold the memory: {error}. {advice}") from error
    return _both_ways(saver)(connection)


def redis_memory(url: str = "redis://127.0.0.1:6379/0") -> Any:
    package, extra = "langgraph-checkpoint-redis", "redis-checkpointer"
    saver = require("langgraph.checkpoint.redis", package, extra).RedisSaver
    redis_error = require("redis", package, extra).RedisError
    search_error = require("redisvl.exceptions", package, extra).RedisVLError
    try:
        memory = _both_ways(saver)(os.environ.get("REDIS_URL") or url)
        memory.setup()
    except (redis_error, search_error, ValueError) as error:
        raise SetupError(
            f"Redis cannot hold the memory: {error}. Set REDIS_URL to database 0 of a "
            "server with the JSON and search modules, or use `memory: {type: sqlite}`."
        ) from error
    return memory


def postgres_memory(url: str = "") -> Any:
    package, extra = "langgraph-checkpoint-postgres", "postgres"
    psycopg = require("psycopg", "psycopg[binary]", extra)
    saver = require("langgraph.checkpoint.postgres", package, extra).PostgresSaver
    pool_class = require("psycopg_pool", package, extra).ConnectionPool
    advice = "Set POSTGRES_URL in .env, as in postgresql://user:password@host/database."
    if not (url := os.environ.get("POSTGRES_URL", "").strip() or url):
        raise SetupError(f"The Postgres memory has no address. {advice}")
    options = {"autocommit": True, "row_factory": psycopg.rows.dict_row}
    try:
        timeout = psycopg.conninfo.conninfo_to_dict(url).get("connect_timeout", 10)
    except psycopg.Error:
        # psycopg's message quotes the address, password and all.
        raise SetupError(f"The Postgres address is malformed. {advice}") from None
    try:
        with psycopg.connect(url, connect_timeout=timeout, **options) as connection:
            # Processes that start together must create the tables in turn. A blocking
            # lock would deadlock with the saver's CREATE INDEX CONCURRENTLY.
            turn = "SELECT pg_try_advisory_lock(hashtext('checkpoints')) AS taken"
            while not connection.execute(turn).fetchone()["taken"]:
                time.sleep(0.1)
            saver(connection).setup()
    except psycopg.Error as error:
        cause = " ".join(str(error).split()).rstrip(".?")
        fault = f"Postgres cannot hold the memory: {cause}."
        raise SetupError(f"{fault} {advice}") from error
    # The check replaces a connection that a restart of the server has closed.
    check = pool_class.check_connection
    pool = pool_class(url, min_size=1, kwargs=options, check=check, open=True)
    atexit.register(pool.close)
    return _both_ways(saver)(pool)


def _both_ways(saver: type) -> Any:
    return type(saver.__name__, (_OnThreads, saver), {})
