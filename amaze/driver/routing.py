"""Gives a job its middleware and its way to a handler: through the broker, or in this process."""

import importlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar

from langchain_core.runnables import RunnableConfig

from amaze import settings
from amaze.driver.call import RemoteCall
from amaze.driver.middleware import stack
from amaze.driver.middleware.base import Middleware
from amaze.driver.options import TargetOptions
from amaze.protocol.job import Job

CallMaker = Callable[[Job, TargetOptions, RunnableConfig, Sequence[Middleware]], RemoteCall]

call_maker: ContextVar[CallMaker] = ContextVar("amaze_call_maker", default=RemoteCall)
"""A durable run sets this, as its calls must outlive the process that makes them."""


def new_call(
    job: Job, target: TargetOptions, config: RunnableConfig, more: Sequence[Middleware] = ()
) -> RemoteCall:
    config, middleware = stack.for_call(job, target, config)
    make = call_maker.get()
    if settings.is_local():
        # That module joins the driver to the worker, so the driver cannot depend on it.
        make = importlib.import_module("amaze.local.loopback").LoopbackCall
    return make(job, target, config, [*middleware, *more])
