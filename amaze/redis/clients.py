"""Everything that a process shares for one broker, made on first use and anew after a fork."""

import atexit
import os
import threading

from amaze.redis import address
from amaze.driver.handle import Calls
from amaze.worker.claim import Claims
from amaze.redis.client import Link
from amaze.redis.blobs import BlobStore
from amaze.driver.monitor import CallMonitor


class Station:
    def __init__(self, url: str) -> None:
        self.link = Link(address.parse(url), in_use=lambda: self.users > 0)
        self.values = BlobStore(self.link)
        self.calls = Calls(self.link, self.values)
        self.claims = Claims(self.link, self.values)
        self.users = 0
        self.link.duties += [CallMonitor(self.calls), self.claims]
        self.link.start()

    def leave(self) -> None:
        with _lock:
            self.users -= 1

    def close(self) -> None:
        self.link.soon(self.calls.flush)
        self.link.close()


_lock = threading.RLock()
_stations: dict[str, Station] = {}
_inherited: list[Station] = []


def enter(url: str) -> Station:
    """The station for `url`, which stays open at least until `leave` is called."""
    with _lock:
        if url not in _stations:
            _stations[url] = Station(url)
        _stations[url].users += 1
        return _stations[url]


def close_if_idle(url: str) -> None:
    with _lock:
        if url not in _stations or _stations[url].users:
            return
        station = _stations.pop(url)
    station.close()


@atexit.register
def close_all() -> None:
    while _stations:
        _stations.popitem()[1].close()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for station in _stations.values():
        station.link.abandon()
    # Collecting them would run finalizers on an event loop that is the parent's.
    _inherited.extend(_stations.values())
    _stations.clear()


os.register_at_fork(after_in_child=_after_fork)
