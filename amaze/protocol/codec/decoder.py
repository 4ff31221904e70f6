"""Turns the tagged tree back into a value. It imports and calls nothing that a message names."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, Flag
from typing import Any

from pydantic import BaseModel

from amaze.protocol.codec import classes, conversions, exceptions, http, layout, tree
from amaze.protocol.codec.blobs import Blob
from amaze.protocol.codec.classes import ClassName
from amaze.protocol.codec.tree import Placeholder, Refusal, Tree

_NOT_LOADED = (
    "That class is not loaded there. Define it in a module that the driver and the worker both "
    "import."
)
_set = object.__setattr__


class Decoder:
    """Decodes one message. A tree of the wrong shape raises whatever error it leads to."""

    def __init__(
        self, names: list[ClassName], blobs: Mapping[str, Blob], sent: Sequence[type]
    ) -> None:
        self.dropped: list[str] = []
        self._names = names
        self._found: dict[int, type | None] = {}
        self._blobs = blobs
        self._sent = sent
        self._tolerant = False

    def decode(self, node: Tree) -> Any:
        try:
            if type(node) is list:
                return _BY_TAG[node[0]](self, node)
            return self._entries(node, Refusal.under_key) if type(node) is dict else node
        except Refusal as refusal:
            if self._tolerant:
                return Placeholder(f"<{refusal.type_name}>")
            raise

    def _entries(
        self,
        entries: dict[str, Tree],
        step: Callable[[Refusal, str], Refusal] = Refusal.under_attribute,
    ) -> dict[str, Any]:
        try:
            for key, item in entries.items():
                if type(item) is list or (type(item) is dict and item):
                    entries[key] = self.decode(item)
        except Refusal as refusal:
            raise step(refusal, key) from None
        return entries

    def _list(self, node: Tree) -> list[Any]:
        items: list[Any] = node[1:]
        try:
            for index, item in enumerate(items):
                if type(item) is list or type(item) is dict:
                    items[index] = self.decode(item)
        except Refusal as refusal:
            raise refusal.under_key(index) from None
        return items

    def _dict(self, node: Tree) -> dict[Any, Any]:
        entries = {}
        for key, item in zip(node[1::2], node[2::2], strict=True):
            key = self.decode(key)
            try:
                entries[key] = self.decode(item)
            except Refusal as refusal:
                raise refusal.under_key(key) from None
        return entries

    def _class(self, index: int, accept: Callable[[type], bool]) -> Any:
        if index not in self._found:
            self._found[index] = classes.find(self._names[index], self._sent)
        cls = self._found[index]
        if cls is None or not accept(cls):
            raise Refusal(str(self._names[index]), _NOT_LOADED)
        return cls

    def _converted(self, node: Tree) -> Any:
        return conversions.for_name(node[1]).from_plain(self.decode(node[2]))

    def _enum(self, node: Tree) -> Any:
        cls = self._class(node[1], lambda cls: issubclass(cls, Enum))
        key = self.decode(node[2])
        try:
            return cls(key) if issubclass(cls, Flag) else cls.__members__[key]
        except (KeyError, ValueError):
            raise Refusal(layout.type_name(cls), f"The enum there has no {key!r}.") from None

    def _model(self, node: Tree) -> BaseModel:
        _, index, attributes, fields_set, extra, private = node
        cls = self._class(index, lambda cls: BaseModel in cls.__mro__)
        attributes = self._entries(attributes)
        missing = [name for name in cls.__pydantic_fields__ if name not in attributes]
        # With the same fields on both sides, model_construct() left these out on purpose.
        if missing and classes.name_of(cls).shape != self._names[index].shape:
            layout.complete_model(cls, attributes, missing)
        model: BaseModel = object.__new__(cls)
        _set(model, "__dict__", attributes)
        _set(model, "__pydantic_fields_set__", set(fields_set))
        if not cls.__pydantic_root_model__:
            _set(model, "__pydantic_extra__", extra and self._entries(extra))
        if private is not None or not cls.__pydantic_root_model__:
            _set(model, "__pydantic_private__", private and self._entries(private))
        return model

    def _record(self, node: Tree) -> object:
        cls = self._class(node[1], layout.is_record)
        attributes = self._entries(node[2])
        if dataclasses.is_dataclass(cls):
            layout.complete_dataclass(cls, attributes)  # type: ignore[arg-type]
        record = object.__new__(cls)
        layout.set_attributes(record, attributes)
        return record

    def _derived(self, node: Tree) -> object:
        _, index, attributes, content, *more = node
        cls = self._class(index, layout.is_derived)
        base, content = layout.native_base(cls), self.decode(content)
        # A constructor would unroll a range, or take a number for a size.
        expected: Any = layout.CONTENT[base]
        if type(content) is not expected:
            raise ValueError("content of another type")
        value = base.__new__(cls, content) if base in layout.IMMUTABLE else base.__new__(cls)
        layout.set_attributes(value, self._entries(attributes))
        if base in layout.MUTABLE:
            (dict if base is defaultdict else base).__init__(value, content, *more)
        return value

    def _exception(self, node: Tree) -> BaseException:
        _, names, text, arguments, attributes, cause = node
        state = self._entries(attributes)
        error = exceptions.rebuild(
            [ClassName(*name) for name in names],
            text,
            tuple(self.decode(argument) for argument in arguments),
            state,
            self._sent,
        )
        if isinstance(cause := self.decode(cause), BaseException):
            _set(error, "__cause__", cause)
        return error

    def _best_effort(self, node: Tree) -> Any:
        before, self._tolerant = self._tolerant, True
        try:
            return self.decode(node[1])
        finally:
            self._tolerant = before

    def _drop_unsendable(self, node: Tree) -> dict[str, Any]:
        entries = {}
        for key, item in node[2].items():
            try:
                entries[key] = self.decode(item)
            except Refusal:
                self.dropped.append(Refusal().under_key(key).path(node[1]))
        return entries


_BY_TAG: dict[int, Callable[[Decoder, Tree], Any]] = {
    tree.LIST: Decoder._list,
    tree.TUPLE: lambda self, node: tuple(self._list(node)),
    tree.SET: lambda self, node: set(self._list(node)),
    tree.FROZENSET: lambda self, node: frozenset(self._list(node)),
    tree.DICT: Decoder._dict,
    tree.BIG_INT: lambda self, node: int(node[1], 16),
    tree.BLOB_TEXT: lambda self, node: self._blobs[node[1]].text,
    tree.BLOB_BYTES: lambda self, node: self._blobs[node[1]].data,
    tree.CONVERTED: Decoder._converted,
    tree.CLASS: lambda self, node: self._class(node[1], layout.is_data_class),
    tree.ENUM: Decoder._enum,
    tree.MODEL: Decoder._model,
    tree.RECORD: Decoder._record,
    tree.DERIVED: Decoder._derived,
    tree.EXCEPTION: Decoder._exception,
    tree.BEST_EFFORT: Decoder._best_effort,
    tree.DROP_UNSENDABLE: Decoder._drop_unsendable,
    tree.PLACEHOLDER: lambda self, node: Placeholder(str(node[1])),
    tree.HTTP: lambda self, node: http.rebuild(node[1], node[2]),
}
