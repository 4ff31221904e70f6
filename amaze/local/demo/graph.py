"""The demo's graph: a planner, one researcher for each topic, and a writer."""

from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Send

from amaze import AmazeGraph
from amaze.local.demo.nodes import Assignment, Research


def build_graph(broker_url: str, checkpointer: Checkpointer = None) -> CompiledStateGraph[Research]:
    builder = AmazeGraph(Research, graph_id="demo", broker_url=broker_url)
    builder.remote_node("planner")
    builder.remote_node("researcher", input_schema=Assignment)
    builder.remote_node("writer")
    builder.add_edge(START, "planner")
    builder.add_conditional_edges("planner", _assign_topics, ["researcher"])
    builder.add_edge("researcher", "writer")
    return builder.compile(checkpointer)


def _assign_topics(state: Research) -> list[Send]:
    return [
        Send("researcher", Assignment(question=state["question"], topic=topic))
        for topic in state["topics"]
    ]
