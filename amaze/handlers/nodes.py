"""What both sides must know of how LangGraph builds and runs a node."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.pregel._messages import StreamMessagesHandler, StreamMessagesHandlerV2
from langgraph.pregel._read import PregelNode
from langgraph.pregel._tools import StreamToolCallHandler
from langgraph.pregel.protocol import StreamProtocol

STREAM_HANDLERS: dict[str, Any] = {
    "messages": StreamMessagesHandler,
    "message events": StreamMessagesHandlerV2,
    "tools": StreamToolCallHandler,
}
"""The callback handlers behind LangGraph's streams, by their names on the wire."""


class RootStream(StreamProtocol):
    """A stream that drops the chunks of subgraphs, so that no worker need send them."""


def subgraphs_in(runnable: Runnable[Any, Any]) -> Sequence[Any]:
    return PregelNode(channels=[], triggers=[], bound=runnable).subgraphs


@contextmanager
def config_may_be_a_dict() -> Iterator[None]:
    """Silence `add_node`'s warning about `config: dict`, which handlers are allowed to declare."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"The 'config' parameter should be typed .*\b[dD]ict\b")
        yield
