"""Breaks a long statement the way `ruff format` does, without needing ruff.

Items go one to a line with a trailing comma, so that ruff keeps the layout at any line length.
"""

import re
import unicodedata

from amaze.spec.render.text import WIDTH

_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_OPERATOR = re.compile(r" (\||if|or|and|for|in) ")


def wrap(statement: str) -> str:
    """Break `statement`, one line with its indentation, if it is wider than WIDTH."""
    if _fits(statement):
        return statement
    lines = _break(statement, is_item=False)
    return "\n".join(lines) if lines else f"{statement}  # fmt: skip"


def _fits(line: str) -> bool:
    if line.isascii():
        return len(line) <= WIDTH
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line) <= WIDTH


def _break(line: str, *, is_item: bool) -> list[str] | None:
    if _fits(line):
        return [line]
    indent = line[: len(line) - len(line.lstrip())]
    outline = _outline(line)
    if _OPERATOR.search(outline):
        return None
    if line.lstrip().startswith(("def ", "async def ")):
        start, end = outline.index("("), outline.index(")")
    elif (end := len(outline.removesuffix(",")) - 1) and outline[end] in ")]}":
        start = max(map(outline.rfind, "([{"))
    else:
        return [line] if is_item else None
    head, inside = line[: start + 1], line[start + 1 : end]
    inner = _outline(inside)
    cuts = [-1, *(match.start() for match in re.finditer(",", inner)), len(inside)]
    items = [inside[cuts[n] + 1 : cuts[n + 1]].strip() for n in range(len(cuts) - 1)]
    # A trailing comma would turn the subscript in `x[a]` into a tuple.
    is_subscript = re.search(r"\w\[$", head) and not items[1:]
    if is_subscript or not inside or " for " in inner or not _fits(head):
        return None
    lines = [head]
    for item in items:
        if (broken := _break(f"{indent}    {item},", is_item=True)) is None:
            return None
        lines += broken
    return [*lines, indent + line[end:]]


def _outline(code: str) -> str:
    """The code, with its strings and whatever stands in brackets blanked out."""
    letters, depth = [], 0
    for letter in _STRING.sub(lambda string: "_" * len(string[0]), code):
        depth -= letter in ")]}"
        letters.append("_" if depth else letter)
        depth += letter in "([{"
    return "".join(letters)
