"""Checks what a handler returned while the node's name and the worker's log are at hand."""

from collections.abc import Iterable
from typing import Any

from langgraph._internal._fields import get_cached_annotated_keys
from langgraph.types import Command, Send

from amaze.errors import InvalidCommand, InvalidStatePatch


def checked(update: Any, queue: str) -> Any:
    if type(update) is list and all(isinstance(item, Send) for item in update):
        return Command(goto=update)
    _check(update, queue)
    return update


def _check(update: Any, queue: str) -> None:
    if update is None or isinstance(update, dict):
        return
    if isinstance(update, Command):
        if update.graph != Command.PARENT and not isinstance(update.goto, Send | Iterable):
            raise InvalidCommand(
                f"{queue} returned a Command whose goto is of type {type(update.goto).__name__}. "
                "Give it a node's name, a Send, or a list of those."
            )
    elif isinstance(update, list | tuple) and any(isinstance(item, Command) for item in update):
        for item in update:
            _check(item, queue)
    elif not get_cached_annotated_keys(type(update)):
        raise InvalidStatePatch(
            f"Expected dict, got {type(update).__name__} from {queue}. Return a dict of state "
            "updates, a state object, a Command or None."
        )
