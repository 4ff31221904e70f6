"""The problems and notes found in a spec, each with its file and line."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

from amaze.errors import ConfigurationError


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class Note(Problem):
    """Advice that is printed, but does not stop the compile."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: note: {self.message}"


class SpecError(ConfigurationError):
    """A spec has problems. The message lists them all, one on each line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


@dataclass
class Report:
    """Collects what the checks find. Problems stop a compile, and notes do not."""

    problems: list[Problem] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word[:100].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Suggest the known name closest to `word`. With none close: `otherwise`, or list the names."""
    names = list(known)
    if match := closest(word, names):
        return f"Did you mean {match!r}?"
    return otherwise or f"Use one of: {', '.join(names[:15])}{', ...' if names[15:] else '.'}"
