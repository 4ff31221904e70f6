"""An order that is priced, approved and shipped. Version 2 of its state has cents, not euros."""

import operator
import os
import time
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.types import interrupt

from amaze import AmazeGraph, remote_node


class Order(TypedDict, total=False):
    items: Annotated[list[str], operator.add]
    euros: float
    approved: bool
    shipped: Annotated[list[str], operator.add]


class OrderInCents(TypedDict, total=False):
    items: Annotated[list[str], operator.add]
    cents: int
    approved: bool
    shipped: Annotated[list[str], operator.add]


@remote_node("orders")
def price(state):
    count = len(state["items"])
    return {"euros": 2.5 * count, "cents": 250 * count}


@remote_node("orders")
def approve(state):
    return {"approved": interrupt({key: state[key] for key in ("euros", "cents") if key in state})}


@remote_node("orders")
def ship(state, config):
    """With a `dock` directory, it signs in there and waits until the file `open` appears."""
    if dock := config["configurable"].get("dock"):
        with Path(dock, "arrivals").open("a") as arrivals:
            print(os.getpid(), file=arrivals)
        while not Path(dock, "open").exists():
            time.sleep(0.01)
    return {"shipped": state["items"][-1:] if state["approved"] else []}


def order_graph(state=Order, **options):
    builder = AmazeGraph(state, graph_id="orders", **options)
    builder.remote_node("price").remote_node("approve").remote_node("ship")
    builder.set_entry_point("price").add_edge("price", "approve").add_edge("approve", "ship")
    return builder.compile()


@remote_node("orders")
def stock(state, runtime):
    runtime.store.put(("stock",), state["items"][0], {"left": 3})
    return {"shipped": [item.key for item in runtime.store.search(("stock",), filter={"left": 3})]}


@remote_node("orders")
async def restock(state, runtime):
    item = await runtime.store.aget(("stock",), state["items"][0])
    await runtime.store.adelete(("stock",), item.key)
    return {"euros": item.value["left"], "approved": item.created_at <= item.updated_at}


class Visits(TypedDict):
    visits: Annotated[int, operator.add]
    lines: list[str]


def tally(state_version):
    """A subgraph that keeps its own state from one run of the thread to the next."""
    builder = AmazeGraph(Visits, graph_id="tally", state_version=state_version)
    builder.add_node(
        "count", lambda state: {"visits": 1, "lines": [f"visit {state['visits'] + 1}"]}
    )
    return builder.set_entry_point("count").compile(checkpointer=True)


remote_node("orders", "tally")(tally(state_version=2))
