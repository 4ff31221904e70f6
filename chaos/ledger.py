"""One file to which every process appends what it does, so that no fault can lose the record.

A line is JSON: its kind, the time, the run, and then the kind's own fields. Appends are atomic, so
the lines are in the order of the events. Times are the machine's monotonic clock.
"""

import functools
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

VARIABLE = "CHAOS_LEDGER"

_STRIDE = 2**18


def note(kind: str, run: str, *fields: object) -> None:
    line = json.dumps([kind, round(time.monotonic(), 4), run, *fields], separators=(",", ":"))
    os.write(_file(), f"{line}\n".encode())


class Reader:
    """Reads each line once, while the file grows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        path.touch()

    def new_lines(self) -> Iterator[list[Any]]:
        with self._path.open("rb") as file:
            while True:
                data = os.pread(file.fileno(), _STRIDE, self._offset)
                whole, newline, _ = data.rpartition(b"\n")
                self._offset += len(whole) + len(newline)
                yield from json.loads(b"[%b]" % whole.replace(b"\n", b","))
                if len(data) < _STRIDE:
                    return


@functools.cache
def _file() -> int:
    return os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND)
