"""Runs a method of a Runnable, such as a compiled graph or a retriever."""

import functools
from typing import Any

from amaze.errors import UnreadableMessage
from amaze.handlers.targets import RETURNING_METHODS, STREAMING_METHODS
from amaze.protocol.job import RUNNABLE
from amaze.worker.langgraph import arguments
from amaze.worker.langgraph.handler import Handler, Request


class RunnableHandler(Handler):
    kind = RUNNABLE

    async def call(self, request: Request) -> Any:
        name = request.job.input["method"]
        if name not in (*RETURNING_METHODS, *STREAMING_METHODS):
            raise UnreadableMessage(
                f"The driver calls {name}() of {self.queue}, which this worker does not serve. "
                "Upgrade AmazeGraph on the worker."
            )
        args, kwargs = arguments.rebuild(request, on_loop=request.asynchronous)
        method = getattr(self._target, f"a{name}" if request.asynchronous else name)
        work = functools.partial(method, *args, **kwargs)
        if name in STREAMING_METHODS:
            return await request.send_all(work())
        return await (work() if request.asynchronous else request.in_thread(work))
