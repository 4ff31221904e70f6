"""Keeps what the checks download in the user's cache."""

import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path


def cached(name: str, pins: str, download: Callable[[Path], None]) -> Path:
    """The directory that `download` makes, once for each `pins`, in an empty scratch directory."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    directory = cache / "amazegraph" / "conformance" / f"{name}-{zlib.crc32(pins.encode()):08x}"
    if not directory.exists():
        print(f"Fetching {name} into {directory}", flush=True)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            download(ready := Path(scratch, "ready"))
            if not directory.exists():
                ready.rename(directory)
    return directory
