"""Maps a contract's dataclass to the named values that cross, and back.

A field at its default is left out, because released readers test whether a key is present. A
reader ignores keys that it doesn't know, so a later release may add some.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def on_wire(key: str, default: Any = None, *, always: bool = False) -> Any:
    """A field that crosses under `key`. With `always`, it is written even at its default."""
    return dataclasses.field(default=default, metadata={"key": key, "always": always})


def to_values(contract: object) -> dict[str, Any]:
    return {
        key: value
        for name, key, omitted in _layout(type(contract))  # type: ignore[arg-type]
        if (value := getattr(contract, name)) is not omitted
    }


def from_values(cls: type[T], values: Mapping[str, Any], **more: Any) -> T:
    known = {name: values[key] for name, key, _ in _layout(cls) if key in values}  # type: ignore[arg-type]
    return cls(**known | more)


@functools.cache
def _layout(cls: type) -> list[tuple[str, str, object]]:
    """Each field's name, its key, and the value at which it is left out."""
    return [
        (
            field.name,
            field.metadata.get("key", field.name),
            dataclasses.MISSING if field.metadata.get("always") else field.default,
        )
        for field in dataclasses.fields(cls)
    ]
