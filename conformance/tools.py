"""A pytest plugin that replaces every tool by its proxy, when it is made or given to a ToolNode."""

import functools
from typing import Any
from unittest.mock import Mock

from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolNode, ToolRuntime

from amaze.driver.targets import tool
from amaze.handlers import targets
from conformance import worker

_DISPATCHER = "langchain.agents.middleware.tool_search"
"""The two tools of this middleware find and run the agent's other tools, so they stay local."""

_from_function: Any = vars(StructuredTool)["from_function"].__func__
_make_tool_node = ToolNode.__init__
_make_tool_runtime = ToolRuntime.__init__


def pytest_configure() -> None:
    StructuredTool.from_function = classmethod(_remote_from_function)  # type: ignore[assignment, method-assign]
    ToolNode.__init__ = _make_remote_tool_node  # type: ignore[method-assign]
    ToolRuntime.__init__ = _make_tool_runtime_without_mocks  # type: ignore[method-assign]


@functools.wraps(_make_tool_runtime)
def _make_tool_runtime_without_mocks(self: Any, *args: Any, **parts: Any) -> None:
    """Tests mock the runtime, which then makes up a mock for each part that they leave unset."""
    for name in ("execution_info", "server_info"):
        if isinstance(parts.get(name), Mock):
            parts[name] = None
    _make_tool_runtime(self, *args, **parts)


def _remote(target: BaseTool) -> BaseTool:
    return tool.proxy(target, worker.serve_function(target))


@functools.wraps(_from_function)
def _remote_from_function(cls: Any, *args: Any, **kwargs: Any) -> Any:
    made = _from_function(cls, *args, **kwargs)
    return made if getattr(made.func, "__module__", None) == _DISPATCHER else _remote(made)


@functools.wraps(_make_tool_node)
def _make_remote_tool_node(self: Any, tools: Any, **options: Any) -> None:
    """A tool with a class of its own has not come through `from_function`."""
    tools = [
        _remote(each) if isinstance(each, BaseTool) and not targets.wraps_functions(each) else each
        for each in tools
    ]
    _make_tool_node(self, tools, **options)
