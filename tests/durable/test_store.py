"""Remote nodes use the driver's Postgres store as local ones do."""

from langgraph.graph import StateGraph
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

from amaze import AmazeGraph
from tests.durable.nodes import Order, restock, stock

TEA = {"items": ["tea"]}


def both_ways(store, *nodes):
    """Plain LangGraph's graph of the nodes, and the one in which they are remote."""
    local, remote = StateGraph(Order), AmazeGraph(Order, graph_id="orders")
    for builder, add in ((local, local.add_node), (remote, remote.remote_node)):
        for before, node in zip([None, *nodes], nodes, strict=False):
            add(node).add_edge(before.__name__ if before else "__start__", node.__name__)
        yield builder.compile(store=store)


def test_sync_store(cluster, fresh_postgres):
    with PostgresStore.from_conn_string(fresh_postgres) as store:
        store.setup()
        local, remote = both_ways(store, stock)
        assert remote.invoke(TEA)["shipped"] == ["tea"]
        assert store.get(("stock",), "tea").value == {"left": 3}
        assert remote.invoke(TEA) == local.invoke(TEA)


async def test_async_store(cluster, fresh_postgres):
    async with AsyncPostgresStore.from_conn_string(fresh_postgres) as store:
        await store.setup()
        local, remote = both_ways(store, stock, restock)
        assert await remote.ainvoke(TEA) == await local.ainvoke(TEA)
        assert await store.asearch(("stock",)) == []
