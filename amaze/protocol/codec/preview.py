"""Values as bounded JSON, so that tools can show them without the classes that they came from."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from amaze.protocol.codec import layout

ID_LENGTH = 200
"""How much is shown of an id that a user chose."""

_LIMIT = 32_000


def preview(value: object) -> Any:
    try:
        text = to_json(_inert(value), fallback=_name, bytes_mode="base64", inf_nan_mode="strings")
        if len(text) <= _LIMIT:
            # The brackets leave a reader's parser room for the event around the value.
            return from_json(b"[[[[%b]]]]" % text)[0][0][0][0]
    except Exception:
        return _name(value)
    return text[:_LIMIT].decode(errors="ignore") + "…"


def clipped(text: object, limit: int) -> str:
    """Valid Unicode of at most `limit` characters, from both ends."""
    whole = str(text).encode(errors="replace").decode()
    half = (limit - 1) // 2
    return whole if len(whole) <= limit else f"{whole[:half]}…{whole[-half:]}"


def _inert(value: object) -> object:
    """pydantic reads an iterator, such as an open file, to its end, and the node finds it empty."""
    if not _holds_iterator(value):
        return value
    if isinstance(value, dict):
        return {key: _inert(item) for key, item in value.items()}
    return _name(value)


def _holds_iterator(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_iterator, value.values()))
    if isinstance(value, list | tuple | set | frozenset | deque):
        return any(map(_holds_iterator, value))
    if isinstance(value, BaseModel):
        return _holds_iterator([vars(value), value.__pydantic_extra__])
    if layout.is_record(type(value)):
        return _holds_iterator(layout.attributes_of(value))
    return isinstance(value, Iterator)


def _name(value: object) -> str:
    return f"<{type(value).__name__}>"
