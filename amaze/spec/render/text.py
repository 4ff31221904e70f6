"""Renders values as Python literals and docstrings, in the form that `ruff format` gives them."""

import textwrap
from collections.abc import Iterable, Mapping

WIDTH = 88


def literal(value: object) -> str:
    if not isinstance(value, str):
        return repr(value).replace("e+", "e")
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + _escaped(value).replace(quote, f"\\{quote}") + quote


def number(value: float) -> str:
    return literal(int(value) if value == int(value) else value)


def list_of(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def dict_of(items: Mapping[str, str]) -> str:
    """Render a dict whose keys are strings to quote, and whose values are already code."""
    return "{" + ", ".join(f"{literal(key)}: {value}" for key, value in items.items()) + "}"


def docstring(text: str, indent: str = "    ") -> str:
    room = WIDTH - len(indent) - 6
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
