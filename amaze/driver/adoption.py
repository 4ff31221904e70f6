"""Decides whether a dead driver's call does what this driver is about to ask for."""

from amaze.errors import AmazeGraphError
from amaze.handlers.configurable import user_entries
from amaze.protocol.codec import Payload
from amaze.protocol.codec.fingerprint import fingerprint
from amaze.protocol.job import Job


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
    return fingerprint([job.input, config.context, job.variables, settings, answers])
