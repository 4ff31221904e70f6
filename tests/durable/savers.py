"""Each real checkpointer behind one async face, so that one test serves the sync and async ones."""

from contextlib import AsyncExitStack, asynccontextmanager

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

import amaze

OPENERS = {
    "sqlite": SqliteSaver.from_conn_string,
    "async-sqlite": AsyncSqliteSaver.from_conn_string,
    "postgres": PostgresSaver.from_conn_string,
    "async-postgres": AsyncPostgresSaver.from_conn_string,
    "redis": amaze.redis_checkpointer,
    "async-redis": amaze.aredis_checkpointer,
}


class Threads:
    def __init__(self, kind, place):
        self.kind, self.place = kind, place
        self.is_async = kind.startswith("async")

    @asynccontextmanager
    async def saver(self):
        async with AsyncExitStack() as stack:
            opener = OPENERS[self.kind](self.place)
            yield (
                await stack.enter_async_context(opener)
                if self.is_async
                else stack.enter_context(opener)
            )

    async def call(self, owner, method, *args, **kwargs):
        if self.is_async:
            return await getattr(owner, f"a{method}")(*args, **kwargs)
        return getattr(owner, method)(*args, **kwargs)
