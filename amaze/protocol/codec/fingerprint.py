"""A digest that equal values share in every process, also after a trip through a checkpoint."""

import hashlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

from amaze.protocol.codec import conversions, exceptions, layout


def fingerprint(value: object) -> str:
    """Digest a value that can cross.

    Checkpoints turn tuples into lists and forget which fields of a model were set, so neither
    counts here. Nor does the order of sets and dicts.
    """
    return Fingerprint().of(value)


class Fingerprint:
    def of(self, value: object) -> str:
        return hashlib.sha256(ascii(self.outline(value)).encode()).hexdigest()

    def outline(self, value: Any) -> object:
        cls = type(value)
        if conversion := conversions.for_type(cls):
            return conversion.name, self.outline(conversion.encode(value))
        if isinstance(value, type | Enum):
            return cls.__qualname__, getattr(value, "__qualname__", None) or str(value)
        if isinstance(value, BaseModel):
            # dict(value) would go through a field named `keys`, or the model's own __iter__.
            fields = {**layout.own_attributes(value), **(value.__pydantic_extra__ or {})}
            return cls.__qualname__, self.outline([fields, value.__pydantic_private__])
        if isinstance(value, BaseException):
            return cls.__qualname__, exceptions.text_of(value)
        if layout.is_record(cls):
            return cls.__qualname__, self.outline(layout.attributes_of(value))
        base = layout.native_base(cls)
        if base is not cls and base in layout.CONTENT:
            # Its own repr may hide the content, as that of a secret does.
            parts = [_content(value, base), layout.attributes_of(value)]
            return cls.__qualname__, self.outline(parts)
        if isinstance(value, Mapping):
            return "dict", sorted(map(self.of, value.items()))
        if isinstance(value, set | frozenset):
            return "set", sorted(map(self.of, value))
        if isinstance(value, (tuple, *layout.MUTABLE)):
            return [self.outline(item) for item in value]
        return hex(value) if cls is int else value


def _content(value: Any, base: Any) -> object:
    if issubclass(base, dict):
        return dict(base.items(value))
    if base in (set, frozenset):
        return set(base.__iter__(value))
    if layout.CONTENT[base] is list:
        return list(base.__iter__(value))
    return base.__getnewargs__(value)[0]
