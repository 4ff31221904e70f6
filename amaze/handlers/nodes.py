"""What the driver's builder needs to know about compiled nodes."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel
from langgraph.pregel._read import PregelNode


def subgraphs_in(runnable: Runnable[Any, Any]) -> Sequence[Any]:
    return PregelNode(channels=[], triggers=[], bound=runnable).subgraphs


def has_root_state(graph: Pregel[Any, Any, Any, Any]) -> bool:
    return "__root__" in graph.channels
