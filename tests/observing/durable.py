"""The graph `g`, for durable runs. Its database lies in the worker's folder."""

from langgraph.checkpoint.sqlite import SqliteSaver

from amaze import remote_graph
from tests.observing.nodes import graph_of

MODULE = __name__


@remote_graph(graph_id="g")
def graph():
    with SqliteSaver.from_conn_string("threads.db") as saver:
        yield graph_of("g", "echo", checkpointer=saver)
