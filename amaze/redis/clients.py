"""A process's one `BrokerClient` for each broker, made on first use and anew after a fork."""

import atexit
import os
import threading

from amaze.redis import address
from amaze.redis.client import BrokerClient

_lock = threading.RLock()
_clients: dict[str, BrokerClient] = {}
_inherited: list[BrokerClient] = []


def acquire(url: str) -> BrokerClient:
    """The client for `url`, which stays open at least until it is given to `release`."""
    with _lock:
        if url not in _clients:
            _clients[url] = BrokerClient(address.parse(url))
        _clients[url].users += 1
        return _clients[url]


def release(client: BrokerClient) -> None:
    with _lock:
        client.users -= 1


def close_if_idle(url: str) -> None:
    """Close the client for `url`. If it is in use, only send what is pending."""
    with _lock:
        if not (client := _clients.get(url)):
            return
        if is_idle := not client.users:
            del _clients[url]
    (client.close if is_idle else client.flush)()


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
