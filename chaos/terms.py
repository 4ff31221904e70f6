"""What the processes under load and their judge agree on."""

WORKER_TIMEOUT = 5
MAX_CONCURRENCY = 4
RUN_LOG_MB = 8
REUSE_MB = 2

CANCELLED_WITHIN = 30
"""Seconds. A cancelled run's handler that has slept so long was never told to stop."""

HUNG_AFTER = 60

DURABLE = "durable"
"""The kind of run that has a checkpointer. A run's id is `<kind>:<driver>:<number>`."""

BROKEN_STREAM = "a stream has a gap, a repeat or a late token"
APPLIED_TWICE = "an outcome was applied twice"


def kind_of(run: str) -> str:
    return run.partition(":")[0]
