"""One target of each kind that `remote` takes."""

from tests.agents.harness import one_node
from tests.agents.kinds import KINDS, each_kind, queue_of
from tests.observing.nodes import State

MODULE = __name__


def echo(text):
    return text


CALLS = each_kind(echo)
LOCAL_CALLS = each_kind(echo, move=lambda target, **options: target)
QUEUES = [queue_of(echo, kind) for kind in KINDS]


def calling(calls):
    """A graph whose one node makes each of the calls."""

    def node(state):
        return {"text": " ".join(call(state["text"]) for call in calls.values())}

    return one_node(node, State)
