"""Reads a YAML file into plain values, each with its line number.

Scalars stay strings until the schema converts them, so a name such as `on` or `1.10` is kept as is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from amaze.spec.parse.syntax_advice import ODD_SPACE_ADVICE, ODD_SPACES, advise
from amaze.spec.problems import Note, Problem, Report, suggestion
from amaze.spec.runtime.files import decode

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 200_000

Key = str | int
_TOO_DEEP = f"values nest over {MAX_DEPTH} levels deep. Flatten them."
_NULLS = {"", "~", "null", "Null", "NULL"}
_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq")
}


@dataclass
class Entry:
    """A YAML value and the line on which it starts."""

    line: int
    content: Any
    """A string, None, a list of entries or a dict of entries."""

    def plain(self) -> Any:
        if isinstance(self.content, dict):
            return {key: entry.plain() for key, entry in self.content.items()}
        if isinstance(self.content, list):
            return [entry.plain() for entry in self.content]
        return self.content

    def along(self, path: tuple[Key, ...]) -> list["Entry"]:
        """This entry and each nested entry on the way to `path`, up to the first missing key."""
        entries = [self]
        for key in path:
            try:
                child = entries[-1].content[key]
            except (LookupError, TypeError):
                break
            if not isinstance(child, Entry):
                break
            entries.append(child)
        return entries


@dataclass
class Document:
    """A parsed YAML file. A path of keys, which checks call `at`, gives a problem its line."""

    name: str
    report: Report
    root: Entry
    dropped: set[tuple[Key, ...]] = field(default_factory=set)
    """The paths of invalid values that validation removed, so that the rest could be checked."""

    def problem(self, path: tuple[Key, ...], message: str) -> None:
        # A message quotes the value, in which repr() has spelt out any such space.
        if re.search(r"\\(xa0|u200[0-9ab]|u202f|u3000)", message):
            message += " The text has a no-break space, or one like it. Type a plain space there."
        self.report.problems.append(Problem(self.name, self.root.along(path)[-1].line, message))

    def note(self, path: tuple[Key, ...], message: str) -> None:
        self.report.notes.append(Note(self.name, self.root.along(path)[-1].line, message))


class _Unreadable(Exception):
    """The file cannot be parsed. The arguments are a line number and a message."""


def read(path: Path, name: str, report: Report) -> Document | None:
    """Parse the file. If that fails, add the reason to `report` and return None."""
    try:
        return Document(name, report, _parse(_contents(path), name, report))
    except _Unreadable as error:
        report.problems.append(Problem(name, *error.args))
        return None


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        nearby = (one.name for one in path.parent.glob("*.y*ml"))
        advice = suggestion(path.name, nearby, "`amaze init` writes a starter.")
        raise _Unreadable(1, f"there is no such file. {advice}") from None
    except OSError as error:
        raise _Unreadable(1, f"cannot read it: {error.strerror}. Name a YAML file.") from None
    if len(data) > MAX_BYTES:
        raise _Unreadable(1, f"the file is over {MAX_BYTES >> 20} MiB. Split it with graphRef.")
    return data


def _parse(data: bytes, name: str, report: Report) -> Entry:
    try:
        events = yaml.parse(data, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return _EntryBuilder(events, name, report).build()
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise _Unreadable(line, f"this is no UTF-8 text ({error.reason}). Save as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        # libyaml reads ahead, so it may hit its own depth limit before MAX_DEPTH is checked.
        if "nesting depth" in str(error.problem):
            raise _Unreadable(line, _TOO_DEEP) from None
        begun = error.context_mark
        context = f" {error.context} from line {begun.line + 1}" if begun else ""
        row, advice = advise(
            str(error.problem),
            decode(data, "replace").split("\n"),
            line - 1,
            mark.column if mark else 0,
            begun.line if begun else line - 1,
        )
        raise _Unreadable(row + 1, f"invalid YAML: {error.problem}{context}. {advice}") from None


class _EntryBuilder:
    """Builds entries from parser events. PyYAML's loader has no limits and hides duplicate keys."""

    def __init__(self, events: Iterator[Any], name: str, report: Report) -> None:
        self._events = events
        self._name = name
        self._report = report
        self._anchors: dict[str, Entry] = {}
        self._values = 0

    def build(self) -> Entry:
        roots = [self._entry(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent)]
        roots = [root for root in roots if root.content is not None]
        if len(roots) > 1:
            raise _Unreadable(roots[1].line, "a second YAML document starts. Give it its own file.")
        return roots[0] if roots else Entry(1, {})

    def _entry(self, event: Any, depth: int) -> Entry:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Unreadable(line, f"*{event.anchor} has no anchor. Define it before its use.")
            return Entry(line, self._copy(self._anchors[event.anchor], depth, line).content)
        self._count(depth, line)
        if event.tag not in _TAGS:
            raise _Unreadable(line, f"the YAML tag {event.tag!r} is not supported. Remove it.")
        if isinstance(event, yaml.ScalarEvent):
            is_null = event.implicit[0] and event.value in _NULLS
            entry = Entry(line, None if is_null else event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            entry = Entry(line, [self._entry(item, depth + 1) for item in self._children()])
        else:
            entry = Entry(line, self._mapping(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = entry
        return entry

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Entry]:
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for event in self._children():
            key = self._entry(event, depth)
            name = event.value if isinstance(event, yaml.ScalarEvent) else key.content
            if not isinstance(name, str):
                raise _Unreadable(key.line, "a key must be text. Put quotes around it.")
            if re.match(f"-?[{ODD_SPACES}]", name) and not getattr(event, "style", None):
                raise _Unreadable(key.line, f"invalid YAML. {ODD_SPACE_ADVICE}")
            value = self._entry(next(self._events), depth)
            if name == "<<":
                for base in value.content if isinstance(value.content, list) else [value]:
                    if not isinstance(base.content, dict):
                        raise _Unreadable(key.line, "<< takes mappings, as in `<<: *defaults`.")
                    merged = base.content | merged
            elif name in own:
                message = f"duplicate key {name!r}, first on line {own[name].line}. Keep only one."
                self._report.problems.append(Problem(self._name, key.line, message))
            else:
                own[name] = Entry(key.line, value.content)
        return merged | own

    def _copy(self, entry: Entry, depth: int, line: int) -> Entry:
        self._count(depth, line)
        content = entry.content
        if isinstance(content, dict):
            content = {key: self._copy(item, depth + 1, line) for key, item in content.items()}
        elif isinstance(content, list):
            content = [self._copy(item, depth + 1, line) for item in content]
        elif content:
            # Long text counts as several values, so that aliases cannot multiply it unchecked.
            self._values += len(content) // 100
        return Entry(entry.line, content)

    def _count(self, depth: int, line: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise _Unreadable(line, _TOO_DEEP)
        if self._values > MAX_VALUES:
            raise _Unreadable(
                line,
                f"the file expands to over {MAX_VALUES:,} values. Use fewer aliases, or split it.",
            )
