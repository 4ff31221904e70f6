"""One target of each kind that `remote` takes."""

from tests.agents.kinds import KINDS, each_kind, queue_of

MODULE = __name__


def echo(text):
    return text


CALLS = each_kind(echo)
QUEUES = [queue_of(echo, kind) for kind in KINDS]
