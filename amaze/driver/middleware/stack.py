"""Chooses the middleware for a call."""

from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig

from amaze import tracing
from amaze.driver.middleware.base import Middleware
from amaze.driver.middleware.cache import CacheLookup
from amaze.driver.middleware.telemetry import CallTelemetry, LangSmithOffer, Tracing
from amaze.runlog.listeners import among
from amaze.runlog.recorder import Recorder
from amaze.tracing import smith


def for_call(queue: str, config: RunnableConfig) -> tuple[RunnableConfig, list[Middleware]]:
    """A call's middleware, and `config` without the callback handlers that it stands in for.

    Those handlers need no events from the worker, which would otherwise relay them all.
    """
    callbacks: Any = config.get("callbacks")
    middleware: list[Middleware] = [CacheLookup()]
    own: list[Any] = []
    if recorder := among(callbacks, Recorder):
        own.append(recorder)
        middleware.append(CallTelemetry(recorder, getattr(callbacks, "parent_run_id", None), queue))
    if (offer := smith.offer(callbacks)) is not None:
        middleware.append(LangSmithOffer(offer))
    if tracing.is_running():
        from amaze.tracing.spans import CallSpan, RunSpans

        if spans := among(callbacks, RunSpans):
            own.append(spans)
            middleware.append(Tracing(CallSpan(spans, queue)))
    if own and isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        for handler in own:
            callbacks.remove_handler(handler)
        config = {**config, "callbacks": callbacks}
    return config, middleware
