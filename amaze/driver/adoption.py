"""Decides whether a dead driver's call does what this driver is about to ask for."""

from amaze.handlers.configurable import user_entries
from amaze.errors import AmazeGraphError
from amaze.protocol import codec
from amaze.protocol.codec import Payload
from amaze.protocol.codec.fingerprint import fingerprint


def is_same_work(ours: Payload, theirs: Payload, queue: str) -> bool:
    """The same task id also comes back with another input, config or answer."""
    try:
        return _essence(ours, queue) == _essence(theirs, queue)
    except AmazeGraphError:
        return False


def _essence(parcel: Payload, queue: str) -> str:
    job = codec.load(parcel, at=queue)
    configurable = job["configurable"]
    # A copy of a thread has the task ids of its original.
    settings = [configurable.get("thread_id"), user_entries(configurable)]
    return fingerprint([job["state"], job["context"], settings, job.get("resume"), job["answer"]])
