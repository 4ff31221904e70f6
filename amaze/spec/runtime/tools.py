"""The node that runs a model's tool calls."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.prebuilt import ToolNode

from .mcp_servers import McpTools

__all__ = ["McpTools", "expand", "tool_node"]


def expand(tools: Sequence[Any]) -> list[Any]:
    groups = (tool.load() if isinstance(tool, McpTools) else [tool] for tool in tools)
    return list({getattr(t, "name", t): t for group in groups for t in group}.values())


def tool_node(
    state: type,
    tools: Sequence[Any],
    messages_key: str = "messages",
) -> Runnable[Any, Any]:
    """A `ToolNode` that asks MCP servers for their tools only when it runs."""

    def run_tools(_state: Any) -> ToolNode:
        return ToolNode(
            expand(tools),
            messages_key=messages_key,
            handle_tool_errors=_tell_the_model,
        )

    return RunnableLambda(run_tools).with_types(input_type=state)


def _tell_the_model(error: Exception) -> str:
    # A remote tool was out of reach, which only whoever runs the agent can mend.
    if type(error).__name__ in ("RemoteNodeNotRegistered", "BrokerUnavailable"):
        raise error
    return f"The tool failed with {type(error).__name__}: {error}"
