"""`make lint` has mypy check that each proxy keeps its target's types. Nothing runs this."""

from typing import Any, assert_type

from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, tool
from langgraph.func import task
from langgraph.graph.state import CompiledStateGraph

from amaze import record, remote


@remote(graph_id="shop")
async def price(item: str) -> float:
    return len(item)


@remote(graph_id="shop")
@task
def count(item: str) -> int:
    return len(item)


async def check(retriever: BaseRetriever, graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
    assert_type(await price("honey"), float)
    await price(1)  # type: ignore[arg-type]
    assert_type(count("honey").result(), int)
    assert_type(remote(tool(price), graph_id="shop"), BaseTool)
    assert_type(remote(FakeListChatModel(responses=[]), graph_id="shop"), FakeListChatModel)
    assert_type(remote(retriever, graph_id="shop").invoke("bees"), list[Document])
    recorded = record(remote(graph, graph_id="shop"), graph_id="shop")
    assert_type(recorded, CompiledStateGraph[Any, Any, Any, Any])
