"""Puts back the injected arguments, such as a `ToolRuntime`, that the driver took out of a call."""

import functools
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManager,
    AsyncCallbackManagerForToolRun,
    CallbackManager,
    CallbackManagerForToolRun,
)
from langgraph._internal._constants import CONFIG_KEY_RUNTIME
from langgraph.prebuilt import ToolRuntime
from langgraph.pregel._tools import _tool_call_writer

from amaze.handlers import schemas
from amaze.handlers.targets import Live
from amaze.protocol.operations import Operation
from amaze.worker.langgraph.handler import Request
from amaze.worker.rpc import Channel


def rebuild(request: Request, *, on_loop: bool) -> tuple[list[Any], dict[str, Any]]:
    """The call's arguments. `on_loop` says whether an async function is to take them."""
    call, details = request.job.input, request.job.details or {}
    args, kwargs = list(call["args"]), dict(call["kwargs"])
    for place, live, about in details.get("live", ()):
        holder: Any = kwargs if isinstance(place, str) else args
        holder[place] = _build(Live(live), holder[place], about, request, on_loop)
    if details.get("tool_deltas"):
        _tool_call_writer.set(functools.partial(request.channel.tell, Operation.TOOL_DELTA))
    return args, kwargs


def _build(live: Live, data: Any, about: Any, request: Request, on_loop: bool) -> Any:
    base: Any = request.config
    runtime = base["configurable"][CONFIG_KEY_RUNTIME]
    match live:
        case Live.CONFIG:
            return _config(data, about, base, on_loop)
        case Live.RUNTIME:
            return runtime
        case Live.CONTROL:
            return runtime.control
        case Live.STORE:
            return runtime.store
        case Live.WRITER:
            return runtime.stream_writer
        case Live.CALLBACKS:
            return _callbacks(about, base["callbacks"], on_loop)
        case Live.TOOL_RUN:
            handlers = base["callbacks"].handlers
            cls = AsyncCallbackManagerForToolRun if on_loop else CallbackManagerForToolRun
            return cls(handlers=list(handlers), inheritable_handlers=list(handlers), **about)
        case Live.TOOL_RUNTIME:
            tool_runtime = _DriversToolRuntime(
                state=data["state"],
                context=runtime.context,
                config=about and _config(data["configurable"], about, base, on_loop),
                stream_writer=runtime.stream_writer,
                tool_call_id=data["tool_call_id"],
                store=runtime.store,
                execution_info=runtime.execution_info,
                server_info=runtime.server_info,
            )
            tool_runtime.leave_tools_to(request.channel)
            return tool_runtime


def _config(configurable: Any, about: dict[str, Any], base: Any, on_loop: bool) -> Any:
    config = dict(about["options"])
    for part, own in (("configurable", configurable), ("metadata", about["metadata"])):
        if own is not None:
            theirs = base[part]
            config[part] = {
                key: theirs[key] for key in about["shared"][part] if key in theirs
            } | own
    if "callbacks" in about:
        config["callbacks"] = _callbacks(about["callbacks"], base["callbacks"], on_loop)
    return config


def _callbacks(about: dict[str, Any] | None, base: CallbackManager, on_loop: bool) -> Any:
    if about is None:
        return None
    handlers = list(base.handlers) if about["heard"] else []
    if "manager" not in about:
        return handlers
    cls = AsyncCallbackManager if on_loop else CallbackManager
    return cls(
        handlers,
        list(handlers),
        metadata=dict(base.metadata),
        inheritable_metadata=dict(base.inheritable_metadata),
        **about["manager"],
    )


class _DriversToolRuntime(ToolRuntime[Any, Any]):
    """Few tools read `tools`, whose schemas are large, so it is fetched on first use."""

    def leave_tools_to(self, channel: Channel) -> None:
        self._channel = channel
        del self.tools

    def __getattr__(self, name: str) -> Any:
        if name != "tools":
            raise AttributeError(f"'ToolRuntime' object has no attribute {name!r}")
        self.tools = schemas.rebuild(self._channel.ask(Operation.TOOLS))
        return self.tools
