"""A checkpointer with some of its methods replaced, for the length of one run."""

import copy
from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

Saver = BaseCheckpointSaver[Any]

_METHODS = [
    name
    for name, member in vars(BaseCheckpointSaver).items()
    if callable(member) and not name.startswith("_")
]


def view_of(saver: Saver, replacements: Callable[[Saver], dict[str, Any]]) -> Saver:
    """A copy that forwards to `saver`. LangGraph reads a saver's abilities off its class."""
    view = copy.copy(saver)
    vars(view).update(
        {name: getattr(saver, name) for name in _METHODS},
        with_allowlist=lambda types: view_of(saver.with_allowlist(types), replacements),
        **replacements(saver),
    )
    return view
