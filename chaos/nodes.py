"""The handlers under load. Each notes in the ledger when an attempt starts and ends."""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.types import interrupt

from amaze import current_call, register_type, remote_node
from chaos import ledger, terms

TOKENS = 3

Update = dict[str, Any]

_numbers = itertools.count()


class Receipt(NamedTuple):
    """A part of each outcome. A driver that unpacks one notes the delivery, and keeps `call`."""

    run: str
    call: str
    attempt: str


def _deliver(receipt: Any) -> Any:
    ledger.note("deliver", *receipt)
    return receipt[1]


register_type(Receipt, tuple, _deliver)


def _receipt(state: Any, call: str) -> Receipt:
    return Receipt(state["run"], call, f"{os.getpid()}.{next(_numbers)}")


@contextlib.contextmanager
def _attempt(receipt: Receipt) -> Iterator[Receipt]:
    info = current_call()
    ledger.note("start", *receipt, info.worker, info.attempt)
    try:
        yield receipt
    finally:
        ledger.note("end", *receipt)


@remote_node(graph_id="chaos")
async def quick(state: Any) -> Update:
    with _attempt(_receipt(state, state["call"])) as receipt:
        return {"receipts": [receipt]}


@remote_node(graph_id="chaos", max_concurrency=terms.MAX_CONCURRENCY)
async def limited(state: Any) -> Update:
    with _attempt(_receipt(state, state["call"])) as receipt:
        await asyncio.sleep(0.3)
        return {"receipts": [receipt]}


@remote_node(graph_id="chaos")
async def streaming(state: Any) -> Update:
    with _attempt(_receipt(state, "streaming")) as receipt:
        for token in range(TOKENS):
            get_stream_writer()((receipt.attempt, token))
            await asyncio.sleep(state["seconds"] / TOKENS)
        return {"receipts": [receipt], "cargo": state["cargo"][::-1], "streamer": receipt.attempt}


@remote_node(graph_id="chaos")
def blocking(state: Any) -> Update:
    with _attempt(_receipt(state, "blocking")) as receipt:
        time.sleep(state["seconds"])
        return {"receipts": [receipt]}


@remote_node(graph_id="chaos")
async def storing(state: Any) -> Update:
    with _attempt(_receipt(state, "storing")) as receipt:
        await get_store().aput(("notes",), state["run"], {})
        await asyncio.sleep(state["seconds"])
        item = await get_store().aget(("secrets",), state["run"])
        return {"receipts": [receipt], "secret": item and item.value["secret"]}


@remote_node(graph_id="chaos")
async def asking(state: Any) -> Update:
    """LangGraph runs the node again after its interrupt, so the ledger has it as two calls."""
    call = get_config()["configurable"].get("call", "question")
    with _attempt(_receipt(state, call)) as receipt:
        try:
            answer = interrupt(receipt if call == "question" else None)
        except asyncio.CancelledError:
            ledger.note("unanswered", *receipt)
            raise
        await asyncio.sleep(state["seconds"] / 4)
        return {"receipts": [receipt], "answer": answer}


@remote_node(graph_id="chaos")
async def cancelled(state: Any) -> None:
    with _attempt(_receipt(state, "cancelled")):
        await asyncio.sleep(terms.CANCELLED_WITHIN)
        ledger.note("outlast", state["run"])
