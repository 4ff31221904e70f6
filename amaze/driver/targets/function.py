"""The proxy of a function: a function with the same signature, which LangChain injects by."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Generator
from typing import Any

from langchain_core.runnables.config import run_in_executor

from amaze.driver.langgraph.arguments import Arguments
from amaze.driver.targets.endpoint import Endpoint
from amaze.handlers import targets
from amaze.handlers.targets import Function


def proxy(function: Function, endpoint: Endpoint, *, asynchronous: bool | None = None) -> Function:
    """With `asynchronous`, a sync function gets a proxy that waits without holding a thread."""
    is_async, streams = targets.is_async(function), targets.is_generator(function)

    def arguments(args: Any, kwargs: Any) -> Arguments:
        taken = Arguments(args, kwargs)
        taken.input["streams"] = streams
        return taken

    def call(*args: Any, **kwargs: Any) -> Any:
        if endpoint.is_serving:
            return function(*args, **kwargs)
        return endpoint.call(arguments(args, kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        if not endpoint.is_serving:
            return await endpoint.acall(arguments(args, kwargs))
        if is_async:
            return await function(*args, **kwargs)
        return await run_in_executor(None, functools.partial(function, *args, **kwargs))

    def stream(*args: Any, **kwargs: Any) -> Generator[Any, None, Any]:
        if endpoint.is_serving:
            return (yield from function(*args, **kwargs))
        return (yield from endpoint.stream(arguments(args, kwargs)))

    async def astream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        serving = endpoint.is_serving
        chunks = function(*args, **kwargs) if serving else endpoint.astream(arguments(args, kwargs))
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                yield chunk

    chosen: Function = (astream if streams else acall) if is_async or asynchronous else call
    if streams and chosen is call:
        chosen = stream
    return _looking_like(function, chosen)


def _looking_like(function: Function, proxy: Function) -> Function:
    # The attributes of a callable object are its state, which stays with the worker's own copy.
    functools.update_wrapper(proxy, function, updated=("__dict__",) * inspect.isfunction(function))
    if not inspect.isroutine(function):
        proxy.__name__ = proxy.__qualname__ = getattr(function, "__name__", type(function).__name__)
        inner = (
            function.func if isinstance(function, functools.partial) else type(function).__call__
        )
        proxy.__annotations__ = getattr(inner, "__annotations__", {})
    return proxy
