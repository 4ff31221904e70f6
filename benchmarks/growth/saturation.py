"""One Redis, driven as hard as it goes: calls' commands are packed ahead, and sent at once.

No process of Python could keep up with that. The run log is left out.
"""

import socket
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis

from amaze.protocol import keys, message
from amaze.protocol.limits import Limits
from amaze.protocol.outcome import Outcome
from amaze.redis import scripts
from benchmarks.growth import rig
from benchmarks.growth.figure import Figure

_CALLS = 30_000
_AT_ONCE = 100
_QUEUE, _STEP = "growth.saturate", message.PRIORITIES["normal"]
_JOB = b"x" * 1300
"""The size of a small state's job."""
_END = b"the end"


def flat_out() -> Iterator[Figure]:
    with rig.started() as stand, redis.Redis.from_url(stand.cluster.url) as client:
        for script in scripts.ALL:
            client.script_load(script.source("").text)
        batches = (command for _ in range(_CALLS // _AT_ONCE) for command in _batch())
        packed = b"".join(map(hiredis.pack_command, [*batches, ("ECHO", _END)]))
        cpu = stand.cpu_seconds()
        seconds = _send(packed, urlsplit(stand.cluster.url).port)
        busy = (stand.cpu_seconds() - cpu) / seconds
        results: Any = client.mget(client.scan_iter(keys.RESULT + "*", count=_CALLS))
        if (ended := sum(b"SUCCESS" in result for result in results)) != _CALLS:
            raise RuntimeError(f"{ended} of {_CALLS} calls ended.")
    yield Figure("Redis carries, measured, without the run log", _CALLS / seconds, "calls/s")
    yield Figure("  and is busy for", busy * 100, "% of the time")


def _batch() -> Iterator[tuple[Any, ...]]:
    """What a driver and a worker send for so many calls at once."""
    ids, outcome = [str(uuid.uuid4()) for _ in range(_AT_ONCE)], Outcome({"count": 1}).pack(to="")
    inbox = keys.INBOX + "driver"
    yield _script(scripts.RENEW, "driver", 0, "")
    for call in ids:
        entry = message.build(call, _QUEUE, 1, _STEP)
        job = _JOB, "", "", 0, 1, 0
        yield _script(scripts.PUBLISH, "driver", call, 1, _QUEUE, _STEP, entry, *job)
    yield "LMPOP", 1, keys.queue_list(_QUEUE, _STEP), "RIGHT", "COUNT", _AT_ONCE
    for call in ids:
        yield _script(scripts.CLAIM, "worker", call, 1, "worker:1", _QUEUE, *Limits(), "worker")
    for call in ids:
        ending = outcome.kind, outcome.celery_result(call), outcome.payload.head, ""
        yield _script(scripts.FINISH, "worker", call, 1, "worker:1", "driver", *ending)
    yield "XREAD", "STREAMS", inbox, 0
    yield "XTRIM", inbox, "MAXLEN", 0
    yield _script(scripts.RELEASE, "driver", *(part for call in ids for part in (call, "")))


def _script(script: scripts.Script, process: str, *args: Any) -> tuple[Any, ...]:
    return "EVALSHA", script.source("").sha, 0, process, 0, 30_000, *args


def _send(packed: bytes, port: int | None) -> float:
    """The seconds until the last reply."""
    with socket.create_connection(("127.0.0.1", port)) as line, ThreadPoolExecutor(1) as thread:
        began, latest = time.perf_counter(), b""
        thread.submit(line.sendall, packed)
        while not latest.endswith(_END + b"\r\n"):
            if not (received := line.recv(2**20)):
                raise RuntimeError("The broker closed the connection.")
            latest = latest[-len(_END) :] + received
        return time.perf_counter() - began
