"""The points at which middleware takes part in an attempt."""

from contextlib import AbstractContextManager, nullcontext

from langchain_core.runnables import RunnableConfig

from amaze.protocol.job import Job
from amaze.protocol.outcome import Outcome


class Middleware:
    """An instance serves all the attempts of one queue, on the handlers' event loop."""

    def around(self, job: Job, config: RunnableConfig) -> AbstractContextManager[object]:
        """Wrap the handler, which gets `config`."""
        return nullcontext()

    def on_outcome(self, outcome: Outcome) -> Outcome:
        """Add to the outcome before it is stored."""
        return outcome
