"""Sends values through the codec, and compares what arrives."""

import dataclasses
from collections import deque

import msgpack
from pydantic import BaseModel

from amaze.protocol import codec
from amaze.protocol.codec import Payload


def dump(value, **options):
    return codec.dump({"state": value}, to="g.n", **options)


def load(payload):
    return codec.load(Payload(payload.head, payload.blobs), at="g.n")["state"]


def cross(value):
    return load(dump(value))


def payload_of(node, names=()):
    return Payload(msgpack.packb([1, [], msgpack.packb([list(names), {"state": node}])]))


def renamed(payload, old, new):
    """The payload as a process with other classes would have sent it."""
    assert len(old) == len(new)
    assert old.encode() in payload.head
    return Payload(payload.head.replace(old.encode(), new.encode()))


def exact(value):
    """An outline that tells apart what == does not, such as 1 and True, and equates NaNs."""
    if isinstance(value, BaseModel):
        state = vars(value), value.model_fields_set, value.model_extra, value.__pydantic_private__
        inside = exact(state)
    elif isinstance(value, BaseException):
        inside = exact((value.args, vars(value), value.__cause__))
    elif dataclasses.is_dataclass(type(value)):
        inside = [exact(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        inside = [exact(item) for item in value.items()], getattr(value, "default_factory", None)
    elif isinstance(value, set | frozenset):
        inside = sorted(map(exact, value), key=repr)
    elif isinstance(value, list | tuple | deque):
        inside = [exact(item) for item in value], getattr(value, "maxlen", None)
    else:
        inside = repr(value)
    return type(value), inside
