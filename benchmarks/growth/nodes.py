"""The handlers that the studies call."""

import asyncio
from typing import Any

from langchain_core.messages import AIMessage

from amaze import remote_node


@remote_node(graph_id="growth")
async def wait(state: Any) -> dict[str, Any]:
    await asyncio.sleep(state["seconds"])
    return {"finished": 1}


@remote_node(graph_id="growth")
def compute(state: Any) -> dict[str, Any]:
    sum(number * number for number in range(2_000_000))
    return {"finished": 1}


@remote_node(graph_id="growth")
async def revise(state: Any) -> dict[str, Any]:
    return {"text": state["text"] + "."}


@remote_node(graph_id="growth")
def revise_sync(state: Any) -> dict[str, Any]:
    return {"text": state["text"] + "."}


@remote_node(graph_id="growth")
async def skim(state: Any) -> None:
    pass


@remote_node(graph_id="growth")
async def reply(state: Any) -> dict[str, Any]:
    return {"messages": [AIMessage(f"That makes {len(state['messages'])}.")]}
