"""A process's one `BrokerClient` for each broker and namespace, made anew after a fork."""

import atexit
import os
import threading

from amaze.protocol import keys
from amaze.redis import address
from amaze.redis.client import BrokerClient

_lock = threading.RLock()
_clients: dict[tuple[str, str], BrokerClient] = {}
_inherited: list[BrokerClient] = []


def acquire(url: str) -> BrokerClient:
    """The client for `url`, which stays open at least until it is given to `release`."""
    place = url, keys.prefix()
    with _lock:
        if place not in _clients:
            _clients[place] = BrokerClient(address.parse(url))
        _clients[place].users += 1
        return _clients[place]


def release(client: BrokerClient) -> None:
    with _lock:
        client.users -= 1


def close_if_idle(url: str) -> None:
    """Close the clients for `url`. For one that is in use, only send what is pending."""
    with _lock:
        steps = [
            client.flush if client.users else _clients.pop(place).close
            for place, client in list(_clients.items())
            if place[0] == url
        ]
    for step in steps:
        step()


@atexit.register
def close_all() -> None:
    while _clients:
        _clients.popitem()[1].close()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for client in _clients.values():
        client.abandon()
    # Collecting them would run finalizers on an event loop that is the parent's.
    _inherited.extend(_clients.values())
    _clients.clear()


os.register_at_fork(after_in_child=_after_fork)
