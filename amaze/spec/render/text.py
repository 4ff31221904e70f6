"""Renders values as Python literals and docstrings."""

import textwrap
from collections.abc import Iterable, Mapping

_DOCSTRING_WIDTH = 88


def literal(value: object) -> str:
    return repr(value)


def number(value: float) -> str:
    return literal(int(value) if value == int(value) else value)


def list_of(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def dict_of(items: Mapping[str, str]) -> str:
    """Render a dict whose keys are strings to quote, and whose values are already code."""
    return "{" + ", ".join(f"{literal(key)}: {value}" for key, value in items.items()) + "}"


def docstring(text: str, indent: str = "    ") -> str:
    room = _DOCSTRING_WIDTH - len(indent) - 6
    lines = [
        line
        for paragraph in text.strip().splitlines()
        for line in textwrap.wrap(
            " ".join(paragraph.split()), room, break_long_words=False, break_on_hyphens=False
        )
        or [""]
    ]
    body = textwrap.indent("\n".join(map(_escaped, lines)), indent).lstrip(" ")
    if '"""' in body or body.startswith('"') or body.endswith('"'):
        body = body.replace('"', '\\"')
    closing = f"\n{indent}" if lines[1:] else ""
    return f'{indent}"""{body}{closing}"""'


def _escaped(text: str) -> str:
    return "".join(
        letter if letter.isprintable() and letter != "\\" else repr(letter)[1:-1] for letter in text
    )
