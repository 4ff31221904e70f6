import os

from langgraph.checkpoint.sqlite import SqliteSaver

from amaze import remote_graph
from tests.access.nodes import graph_of


@remote_graph(graph_id="my_graph")
def shouting():
    with SqliteSaver.from_conn_string(os.environ["THREADS"]) as saver:
        yield graph_of("shout", checkpointer=saver)
