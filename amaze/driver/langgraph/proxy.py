"""The Runnable that stands for a remote node in the driver's graph."""

import dataclasses
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import TimeoutPolicy

from amaze import settings
from amaze.handlers import nodes
from amaze.driver.call import RemoteCall
from amaze.driver.events import run_blocking
from amaze.driver.options import TargetOptions
from amaze.protocol.names import split_queue


class RemoteNode(Runnable[Any, Any]):
    def __init__(self, route: TargetOptions, local: Any, subgraphs: Sequence[Any] | None = None) -> None:
        """`local` is what LangGraph would have run. It is only looked at."""
        self.route = route
        self.local = local
        self.subgraphs = subgraphs
        self.name = split_queue(route.queue)[1]
        # LangGraph's cache tells nodes apart by the first, and its drawings list the second.
        self.__qualname__ = route.queue
        self.tools_by_name = getattr(local, "tools_by_name", None)

    def __repr__(self) -> str:
        return f"RemoteNode({self.route.queue!r})"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with RemoteCall(self.route, "invoke", input, config or {}) as conversation:
            return run_blocking(conversation.receive())

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with RemoteCall(self.route, "ainvoke", input, config or {}) as conversation:
            return await conversation.receive()

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        with RemoteCall(self.route, "astream", input, config or {}) as conversation:
            chunk, chunks = await conversation.receive(), 0
            while not conversation.ended:
                yield chunk
                chunk, chunks = await conversation.receive(), chunks + 1
        if not chunks:
            yield chunk


def install_proxies(graph: Pregel[Any, Any, Any, Any]) -> None:
    """Move each remote node's timeout from LangGraph to the proxy, and show its subgraphs.

    LangGraph's own timeout refuses sync runs, and would count the wait for a worker.
    """
    default = settings.node_timeout()
    fallback = None if math.isinf(default) else TimeoutPolicy(run_timeout=default)
    for name, node in graph.nodes.items():
        if isinstance(proxy := node.bound, RemoteNode):
            route = dataclasses.replace(
                proxy.route, timeout=node.timeout or fallback, root=nodes.has_root_state(graph)
            )
            subgraphs = proxy.subgraphs
            graph.nodes[name] = node.copy(
                {
                    "bound": type(proxy)(route, proxy.local, subgraphs),
                    "timeout": None,
                    "subgraphs": nodes.subgraphs_in(proxy.local)
                    if subgraphs is None
                    else subgraphs,
                }
            )
