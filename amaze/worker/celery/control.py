"""Celery's control commands: a revoke reaches the call record, and a full Redis stops no worker."""

from typing import Any

from celery import signals
from celery.utils.functional import maybe_list
from celery.worker import control
from celery.worker.consumer import Control
from redis.exceptions import OutOfMemoryError

from amaze.worker.celery.task import CallTask

_RETRY_SECONDS = 1


def adapt(consumer: Any) -> None:
    control.Panel.data.update(revoke=_revoke, terminate=_terminate)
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


def _revoke(state: Any, task_id: Any, terminate: bool = False, **options: Any) -> Any:
    """Also end the call in Redis. Celery only remembers its id, which a new worker would lack."""
    task = next(task for task in state.app.tasks.values() if isinstance(task, CallTask))
    for call_id in maybe_list(task_id) or ():
        task.revoke(str(call_id), terminate=bool(terminate))
    return control.revoke(state, task_id, terminate, **options)


def _terminate(state: Any, signal: Any, task_id: Any, **_: Any) -> Any:
    return _revoke(state, task_id, terminate=True, signal=signal)


@signals.task_revoked.connect  # type: ignore[untyped-decorator]
def _end_discarded_call(sender: Any, request: Any, **_: object) -> None:
    """Celery discards the next attempt of a call that was revoked while it ran."""
    if isinstance(sender, CallTask):
        sender.revoke(request.id, terminate=True)
