"""What a worker needs: the drivers' broker, and versions for the cache."""

import hashlib
import inspect
import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from . import PROMPTS, ROOT


def check_broker(app: Any, command: str) -> None:
    """With `-I`, Celery chooses its broker before it imports what loads .env."""
    wanted = os.environ.get("AMAZE_BROKER_URL", "").strip()
    if wanted and app.configured and wanted != app.broker_url:
        sys.exit(
            "Error: this worker chose its broker before it read AMAZE_BROKER_URL in "
            f".env, so no call would reach it. Start it this way:\n    {command}"
        )


def cache_version(handler: Any, spec_digest: str) -> str:
    """Changes with the spec, the prompts, the project's code and the handler's source."""
    try:
        source = inspect.getsource(handler)
    except (OSError, TypeError):
        # A sub-agent or a tool node has none.
        source = ""
    text = f"{source}{_code_version()}{prompts_version()}"
    return f"{spec_digest}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


@cache
def prompts_version() -> str:
    return _digest(ROOT / path for path in PROMPTS)


@cache
def _code_version() -> str:
    return _digest(sorted(Path(__file__).parents[1].rglob("*.py")))


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes() + b"\0" if file.is_file() else b"\0")
    return digest.hexdigest()[:12]
