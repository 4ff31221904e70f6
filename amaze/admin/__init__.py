"""A view of a broker for tools. It reads only JSON, so it never rebuilds a user's classes."""

import contextlib
from collections.abc import Iterator

import redis

from amaze import settings
from amaze.admin.causes import Causes
from amaze.admin.entries import Entries
from amaze.admin.graphs import Edge, Graph, Graphs
from amaze.admin.liveness import Whereabouts
from amaze.admin.runs import STATUSES, Cursor, Event, Run, Runs
from amaze.admin.traffic import Traffic
from amaze.errors import BrokerUnavailable, ConfigurationError
from amaze.protocol.codec.preview import ID_LENGTH
from amaze.protocol.names import split_queue, worker_command
from amaze.redis import address, connection, membership
from amaze.redis.membership import NodeStatus, WorkerStatus
from amaze.runlog.counters import Counters as Tally

__all__ = [
    "ID_LENGTH",
    "STATUSES",
    "BrokerUnavailable",
    "ConfigurationError",
    "Cursor",
    "Edge",
    "Event",
    "Graph",
    "NodeStatus",
    "Records",
    "Run",
    "Tally",
    "Whereabouts",
    "WorkerStatus",
    "check_settings",
    "nodes",
    "records",
    "split_queue",
    "worker_command",
]


class Records:
    """The run log and the cache."""

    def __init__(self, client: redis.Redis) -> None:
        self.runs = Runs(client)
        self.graphs = Graphs(client)
        self.traffic = Traffic(client)
        self.failures = Causes(client)
        self.cache = Entries(client)


def nodes(broker_url: str | None = None) -> list[NodeStatus]:
    """The nodes that have a live worker or waiting calls, in order of name."""
    return membership.survey(address.parse(settings.broker_url(broker_url)))


@contextlib.contextmanager
def records(broker_url: str | None = None) -> Iterator[Records]:
    """Connect for the length of the block, in which a broker's failure is `BrokerUnavailable`."""
    place = address.parse(settings.broker_url(broker_url))
    try:
        with connection.client(place) as client:
            # The pool has not connected yet.
            client.get_connection_kwargs()["decode_responses"] = True
            yield Records(client)
    except BrokerUnavailable:
        raise
    except connection.FAILURES as error:
        raise connection.unavailable(place, error) from None


def check_settings() -> str:
    """Raise any `ConfigurationError` now, and return the broker's URL without its password."""
    settings.check()
    return repr(address.parse(settings.broker_url()))
