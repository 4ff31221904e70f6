"""The broker's error. It is not in `amaze.errors`, which imports LangGraph and so is slow."""


class BrokerError(Exception):
    """The broker cannot start. The message is one line that says why."""
