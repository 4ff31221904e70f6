"""Tools on MCP servers, which are reached over HTTP or started as programs."""

import asyncio
import atexit
import os
import re
import sys
import threading
import warnings
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from . import ROOT
from .setup import SetupError, require, say_once

_starting = threading.Lock()
_clients: dict[str, Any] = {}


@dataclass
class StdioServer:
    """A program that speaks MCP on its standard input and output."""

    command: str
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    def transport(self) -> Any:
        """Starts the program at its first use, and again if it has died."""
        transport = _require("fastmcp.client.transports").StdioTransport(
            # The `python` on PATH may lack the project's packages.
            sys.executable if self.command == "python" else self.command,
            [self._expand(argument) for argument in self.args],
            env={name: self._expand(value) for name, value in self.env.items()},
            cwd=str(ROOT),
            log_file=sys.__stderr__,
        )
        atexit.register(lambda: _submit(transport.close()).result())
        return transport

    def _expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                need = f"The MCP server {self.command} needs {match[1]}."
                raise SetupError(f"{need} Set it in .env.")
            return os.environ[match[1]]

        return re.sub(r"\$\{(\w+)\}", value, text)


class McpTools:
    """The server's tool called `name` or, if it has none, all of its tools."""

    def __init__(self, name: str, url: str | StdioServer, timeout: float = 300) -> None:
        self.name = name
        self.url = url
        self.timeout = timeout
        self._tools: list[BaseTool] = []

    def load(self) -> list[BaseTool]:
        """A server that is down is asked again at the next call."""
        if self._tools:
            return self._tools
        with warnings.catch_warnings(action="ignore"):
            self._mcp = _require("langchain.mcp")
        try:
            self._tools = _submit(self._discover()).result()
        except SetupError:
            raise
        except (OSError, RuntimeError, _require("mcp").MCPError) as error:
            say_once(f"Going on without {self.name}, as its MCP server fails: {error}")
        return self._tools

    def _client(self) -> Any:
        client = _require("fastmcp").Client
        if isinstance(self.url, str):
            return client(self.url, timeout=self.timeout, init_timeout=30)
        # The tools of one program share its process, which may hold state between calls.
        if (key := repr(self.url)) not in _clients:
            transport = self.url.transport()
            _clients[key] = client(transport, timeout=self.timeout, init_timeout=60)
        return _clients[key]

    async def _discover(self) -> list[BaseTool]:
        async with self._client() as client:
            listed = await client.list_tools()
        named = [tool for tool in listed if tool.name == self.name]
        return [await self._adapt(tool) for tool in named or listed]

    async def _adapt(self, listed: Any) -> BaseTool:
        async def call(arguments: dict[str, Any]) -> Any:
            fresh = await self._mcp.as_langchain_tool(listed, self._client())
            return await fresh.coroutine(**arguments)

        async def call_from_any_loop(**arguments: Any) -> Any:
            return await asyncio.wrap_future(_submit(call(arguments)))

        tool: StructuredTool = await self._mcp.as_langchain_tool(listed, self._client())
        tool.coroutine = call_from_any_loop
        tool.func = lambda **arguments: _submit(call(arguments)).result()
        return tool


def _submit(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """A client belongs to one event loop, so all MCP calls run on a loop of their own."""
    with _starting:
        return asyncio.run_coroutine_threadsafe(coroutine, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop


def _require(module: str) -> Any:
    return require(module, "langchain[mcp]", "mcp")
