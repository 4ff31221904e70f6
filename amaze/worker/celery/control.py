"""Has a worker listen for control commands, also in a full Redis, and act on revoked calls."""

from typing import Any

from celery import signals
from celery.worker import control
from celery.worker.consumer import Control
from redis.exceptions import OutOfMemoryError

from amaze.worker.celery import commands
from amaze.worker.celery.task import CallTask

_RETRY_SECONDS = 1


def adapt(consumer: Any) -> None:
    control.Panel.data.update(commands.REPLACED)
    for step in consumer.steps:
        if isinstance(step, Control):
            _start_when_there_is_room(step)


def _start_when_there_is_room(step: Any) -> None:
    """Listening for commands takes a write, which a full Redis refuses. Work goes on meanwhile."""

    def start(consumer: Any) -> None:
        try:
            step.box.start(consumer)
        except OutOfMemoryError:
            step.box.stop(consumer)
            consumer.timer.call_after(_RETRY_SECONDS, retry, (consumer, consumer.connection))

    def retry(consumer: Any, connection: Any) -> None:
        if consumer.connection is connection:
            start(consumer)

    step.start = start


@signals.task_revoked.connect  # type: ignore[untyped-decorator]
def _end_discarded_call(sender: Any, request: Any, **_: object) -> None:
    """Celery discards the next attempt of a call that was revoked while it ran."""
    if isinstance(sender, CallTask):
        sender.revoke(request.id, terminate=True)
