"""Decides whether a dead driver's call does what this driver is about to ask for."""

from typing import Any

from langchain_core.messages import BaseMessage

from amaze.errors import AmazeGraphError
from amaze.handlers.configurable import user_entries
from amaze.protocol.codec import Payload
from amaze.protocol.codec.fingerprint import Fingerprint
from amaze.protocol.job import NODE, Job


def is_same_work(ours: Payload, theirs: Payload, queue: str) -> bool:
    """Two jobs with one key may still differ in their input, config or answer to an interrupt."""
    try:
        return _digest(Job.unpack(ours, at=queue)) == _digest(Job.unpack(theirs, at=queue))
    except AmazeGraphError:
        return False


def _digest(job: Job) -> str:
    config = job.config
    # A copy of a thread has the task ids, and so the keys, of its original.
    settings = [config.configurable.get("thread_id"), user_entries(config.configurable)]
    answers = [config.resume, config.answer]
    digest = Fingerprint() if job.kind == NODE else _WithoutMadeUpIds()
    return digest.of([job.input, config.context, job.variables, settings, answers])


class _WithoutMadeUpIds(Fingerprint):
    """A message that a node makes for a call, such as a system prompt, has a new id in each run."""

    def outline(self, value: Any) -> object:
        if isinstance(value, BaseMessage) and (value.id or "").startswith("lc_"):
            value = value.model_copy(update={"id": None})
        return super().outline(value)
