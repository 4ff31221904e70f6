"""The filters and the `select` option of the routes that list things."""

from collections.abc import Collection, Mapping
from typing import Any


def contains(value: Any, wanted: Any) -> bool:
    """Whether `value` has all of `wanted`: an object may have more keys, and a list more items."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(
            key in value and contains(value[key], each) for key, each in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and all(
            any(contains(item, each) for item in value) for each in wanted
        )
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def selected(described: Mapping[str, Any], fields: Collection[str]) -> Mapping[str, Any]:
    return {name: described.get(name) for name in fields} if fields else described
