"""A durable graph, whose local node and remote node each wait for a file."""

import os

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from amaze import remote_graph
from tests.records.logged_nodes import chain, gate


@remote_graph(graph_id="shop")
async def shop():
    async def at_the_door(state):
        await gate({"text": f"{state['text']}-2"})

    async with AsyncSqliteSaver.from_conn_string(os.environ["THREADS"]) as saver:
        yield chain(None, at_the_door, "gate", checkpointer=saver)
