"""Loads .env, however an editor saved it."""

import io

from dotenv import load_dotenv

from . import ROOT
from .files import decode


def load_environment() -> None:
    """A variable that is already set wins."""
    path = ROOT / ".env"
    if path.exists() and not path.is_dir():
        load_dotenv(stream=io.StringIO(decode(path.read_bytes(), "surrogateescape")))
