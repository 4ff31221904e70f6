"""Finds runs by their trace, or by the short ids that lists show, with the newest first.

Redis scans one index for each search, so a run costs no key for every way of finding it.
"""

import hashlib
import itertools
import re
from typing import Any

from amaze.protocol import keys

_DIGITS = 12
_SHORT_ID = re.compile(rf"(?:…|\.\.\.)?([0-9a-f]{{{_DIGITS}}})")
_STRIDE = 10_000
_MOST_MATCHES = 5000


class RunSearch:
    def __init__(self, client: Any) -> None:
        self._client = client

    def ending_in(self, text: str) -> list[str]:
        short = _SHORT_ID.fullmatch(text)
        return self._scan(keys.RUNS, f"*{short[1]}") if short else []

    def on_thread_ending_in(self, text: str) -> list[str]:
        short = _SHORT_ID.fullmatch(text)
        return self._entries(f"{'?' * _DIGITS}{short[1]}*") if short else []

    def in_trace(self, trace_id: str) -> list[str]:
        digest = hashlib.sha1(trace_id.encode(), usedforsecurity=False).hexdigest()
        return self._entries(f"{digest[:_DIGITS]}*")

    def _entries(self, pattern: str) -> list[str]:
        """The runs whose `search_entry`, as append.lua makes it, matches."""
        return [entry[2 * _DIGITS :] for entry in self._scan(keys.RUN_SEARCH, pattern)]

    def _scan(self, index: str, pattern: str) -> list[str]:
        matches = self._client.zscan_iter(index, pattern, count=_STRIDE)
        started_at = dict(itertools.islice(matches, _MOST_MATCHES))
        return sorted(started_at, key=started_at.__getitem__, reverse=True)
