"""Serves each shape under its name on SQLite, and with `-postgres` on Postgres if there is one."""

import os

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from amaze import remote_graph
from tests.runs import shapes
from tests.runs.stage import Stalling

FOLDER, POSTGRES = os.environ["RUNS_FOLDER"], os.environ.get("RUNS_POSTGRES")


class Sqlite(Stalling, AsyncSqliteSaver):
    pass


def serve(shape):
    @remote_graph(graph_id=shape.__name__)
    async def on_sqlite():
        async with Sqlite.from_conn_string(f"{FOLDER}/{shape.__name__}.db") as saver:
            await saver.conn.execute("PRAGMA synchronous=OFF")
            yield shape(saver, remote=True)

    if POSTGRES:
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        class Postgres(Stalling, AsyncPostgresSaver):
            pass

        @remote_graph(graph_id=f"{shape.__name__}-postgres")
        async def on_postgres():
            async with Postgres.from_conn_string(POSTGRES) as saver:
                await saver.setup()
                yield shape(saver, remote=True)


for shape in shapes.ALL:
    serve(shape)


@remote_graph(graph_id="chain-sync")
def on_a_sync_saver():
    with SqliteSaver.from_conn_string(f"{FOLDER}/sync.db") as saver:
        yield shapes.chain(saver, remote=True)
    print("The sync graph was closed.")


@remote_graph(graph_id="agent")
def sync_agent():
    with SqliteSaver.from_conn_string(f"{FOLDER}/agent.db") as saver:
        yield shapes.agent(saver, remote=True)
