"""The vocabulary of the tagged tree that encoder and decoder share.

None, booleans, floats, 64-bit integers, strings, bytes and dicts with string keys stand for
themselves. Every other value is a list that starts with its tag.
"""

import json
from collections.abc import Mapping
from typing import Any, Final, NamedTuple, TypeAlias

from amaze.protocol.released import released_in

Tree: TypeAlias = Any

MAX_DEPTH: Final = 100

# Stored messages hold these numbers: add to the end, and never reuse one.
LIST: Final = 0
TUPLE: Final = 1
SET: Final = 2
FROZENSET: Final = 3
DICT: Final = 4
BIG_INT: Final = 5
BLOB_TEXT: Final = 6
BLOB_BYTES: Final = 7
CONVERTED: Final = 8
CLASS: Final = 9
ENUM: Final = 10
MODEL: Final = 11
RECORD: Final = 12
DERIVED: Final = 13
EXCEPTION: Final = 14
BEST_EFFORT: Final = 15
DROP_UNSENDABLE: Final = 16
PLACEHOLDER: Final = 17
HTTP: Final = 18


class BestEffort(NamedTuple):
    """Sends `value` with a `Placeholder` for each part that cannot cross."""

    value: Any


class DropUnsendable(NamedTuple):
    """Sends `entries` as a dict without those that cannot cross, and reports them under `name`."""

    name: str
    entries: Mapping[str, Any]

    def path_of(self, key: object) -> str:
        return Refusal().under_key(key).path(self.name)


@released_in("amaze.wire.tree")
class Placeholder:
    """Stands for an object that stayed in the other process, with the attributes that crossed.

    It is no dataclass and has no `__dict__`, or serializers would write it out as if it were data.
    """

    __slots__ = ("_attributes", "_text")

    def __init__(self, text: str, attributes: Mapping[str, Any] | None = None) -> None:
        self._text = text
        self._attributes = attributes or {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._attributes:
            raise AttributeError(
                f"{self._text} stayed in another process, and its placeholder has no {name!r}. "
                "Read it where the object lives, or declare its class with amaze.register_type()."
            )
        return self._attributes[name]

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return type(other) is Placeholder and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


class Refusal(Exception):
    """A value cannot cross. Each container adds its step to the path as this passes through."""

    def __init__(self, type_name: str = "", advice: str = "") -> None:
        self.type_name = type_name
        self.advice = advice
        self.steps: list[str] = []

    def under_key(self, key: object) -> "Refusal":
        shown = json.dumps(key, ensure_ascii=False) if type(key) is str else repr(key)
        self.steps.append(f"[{shown}]")
        return self

    def under_attribute(self, name: str) -> "Refusal":
        self.steps.append(f".{name}")
        return self

    def path(self, root: str) -> str:
        return root + "".join(reversed(self.steps))


class TooDeep(Refusal):
    """A value nests deeper than `MAX_DEPTH`, or contains itself."""
