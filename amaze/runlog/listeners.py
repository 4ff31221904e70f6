"""Finds a callback handler in a config's callbacks, which are a list or a manager."""

from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager

H = TypeVar("H", bound=BaseCallbackHandler)


def among(callbacks: Any, kind: type[H]) -> H | None:
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
    return next((each for each in handlers or () if isinstance(each, kind)), None)
