"""Addresses of pages, with names and ids quoted."""

from urllib.parse import quote, urlencode


def to(path: str, **query: object) -> str:
    """Empty values are left out."""
    text = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{text}" if text else path


def run(run_id: str, **query: object) -> str:
    return to(f"/runs/{quote(run_id, safe='')}", **query)


def cancel(run_id: str) -> str:
    return f"{run(run_id)}/cancel"


def flower(base: str, kind: str, name: str) -> str:
    return f"{base}/{kind}/{quote(name, safe='@')}"
