"""Chooses the middleware for a queue."""

import dataclasses

from langchain_core.runnables.base import coerce_to_runnable

from amaze.handlers import nodes, targets
from amaze.handlers.registry import Registration
from amaze.protocol.names import split_queue
from amaze.protocol.outcome import Outcome
from amaze.worker.middleware.base import Middleware
from amaze.worker.middleware.logs import LogLabels
from amaze.worker.middleware.mutations import MutationCheck
from amaze.worker.middleware.telemetry import LangSmithReporting, SubgraphRunLog, SubgraphSpans


class CacheTerms(Middleware):
    """Tells the driver, which does the caching, that it may keep the outcome."""

    def __init__(self, terms: tuple[str, float]) -> None:
        self._terms = terms

    def on_outcome(self, outcome: Outcome) -> Outcome:
        return dataclasses.replace(outcome, cache=self._terms)


def for_queue(queue: str, registration: Registration) -> list[Middleware]:
    graph_id, _ = split_queue(queue)
    middleware: list[Middleware] = [LogLabels(queue)]
    # Recording costs a little for each token, so only handlers that run a graph pay for it.
    if nodes.subgraphs_in(coerce_to_runnable(targets.code_of(registration.handler))):
        middleware += SubgraphRunLog(graph_id), SubgraphSpans(graph_id)
    middleware += LangSmithReporting(), MutationCheck(registration.handler)
    if registration.cache_terms:
        middleware.append(CacheTerms(registration.cache_terms))
    return middleware
