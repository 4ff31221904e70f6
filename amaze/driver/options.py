"""Where a remote node's calls go, and on what terms."""

from dataclasses import dataclass

from langgraph.types import TimeoutPolicy


@dataclass(frozen=True, slots=True)
class TargetOptions:
    queue: str
    broker_url: str | None
    """None leaves it to the environment at the time of the call, and so for the next."""
    worker_wait: float | None
    priority: int
    fields: tuple[str, ...] | None = None
    """The state's fields, if the node was declared without the handler's own schema."""
    timeout: TimeoutPolicy | None = None
    root: bool = False
    """The state is one value rather than fields, so any value is an update."""
