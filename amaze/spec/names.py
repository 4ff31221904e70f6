"""Turns the names in a spec into Python identifiers."""

import keyword
import re
import unicodedata
from collections.abc import Container

MAX_LENGTH = 64

# Generated modules use these names themselves, or linters refuse them as ambiguous.
_TAKEN = {"dict", "list", "str", "state", "reply", "replies", "l", "I", "O"}


def identifier(name: str) -> str:
    """`web-search` becomes `web_search`, and `class` becomes `class_`."""
    # Python normalizes identifiers to NFKC, so a module's file must have the normalized name.
    folded = unicodedata.normalize("NFKC", name)
    word = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in folded)
    if word != folded or word.startswith("__"):
        word = re.sub("_+", "_", word).strip("_")
    if not word.isidentifier():
        word = f"n_{word}".rstrip("_")
    return f"{word}_" if keyword.iskeyword(word) else word


def definition(name: str) -> str:
    """An identifier for `name` that shadows no name that generated modules use."""
    word = identifier(name)
    return f"{word}_" if word in _TAKEN else word


def unused(word: str, taken: Container[str]) -> str:
    candidate, number = word, 1
    while candidate in taken:
        number += 1
        candidate = f"{word}_{number}"
    return candidate


def is_word(text: str) -> bool:
    """Whether `text` is short, and holds only letters, digits, underscores and hyphens."""
    return bool(re.fullmatch(r"[\w-]+", text)) and len(text) <= MAX_LENGTH


def is_dotted(text: str) -> bool:
    return all(map(is_word, text.split(".")))


def fault(name: str, forbidden: str = "") -> str | None:
    """Why `name` cannot name a node, chain, tool or graph, or None if the name is valid."""
    if not name or name != name.strip():
        return "is empty or has a space at one end. Remove the space"
    if len(name) > MAX_LENGTH or len(identifier(name).encode()) > 200:
        return f"is too long. Shorten it to {MAX_LENGTH} letters or fewer"
    for letter in name:
        if letter in forbidden or not letter.isprintable():
            return f"cannot hold {letter!r}. Use an underscore or a hyphen"
    return None
