"""The graph that the Compose stack serves: the demo's, with its threads in Redis."""

import os

from amaze import aredis_checkpointer, remote_graph
from amaze.local.demo.graph import build_graph


@remote_graph(graph_id="demo")
async def demo():
    url = os.environ["AMAZE_BROKER_URL"]
    async with aredis_checkpointer(url) as saver:
        yield build_graph(url, saver)
