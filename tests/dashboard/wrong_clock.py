"""The handlers of a worker whose clock is an hour behind."""

import time

from amaze import remote_node
from tests.records.logged_nodes import gate, subgraph

_true_time = time.time
time.time = lambda: _true_time() - 3600

remote_node(graph_id="log", node_name="late_graph")(subgraph())
remote_node(graph_id="log", node_name="late_gate")(gate)
