"""Where calls go, and on what terms."""

from dataclasses import dataclass

from langgraph.types import TimeoutPolicy


@dataclass(frozen=True, slots=True)
class TargetOptions:
    """What the user declared for all calls to one handler."""

    queue: str
    broker_url: str | None
    """None leaves it to the environment at the time of the call."""
    worker_wait: float | None
    """None leaves this to the environment too."""
    priority: int
    timeout: TimeoutPolicy | None = None


@dataclass(frozen=True, slots=True)
class CallOptions:
    """The terms of one call, after the environment and the run's config have had their say."""

    queue: str
    priority: int
    worker_wait: float
    adoption_key: str
    """The call's key, if a driver that resumes the thread could adopt the call. Else empty."""
    must_start: bool
    """Fail if no worker starts the call within `worker_wait`, even though the queue has workers."""
