"""drafts.json, which holds the last draft of each file that the user may take over.

A file that still equals its draft was never touched, so a compile may replace it. A header line
could not tell that, as a prompt's header would be sent to the model.
"""

import re
import textwrap
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, TypeAdapter, ValidationError

from amaze.spec import paths
from amaze.spec.render.project import File
from amaze.spec.write.header import checksum

FILE_NAME = "drafts.json"

_FIELD_BLOCK = re.compile(r"\{% if (\w+) %\}\n\n\1:\n\{\{ \1 \}\}\n\{% endif %\}\n")
_LINES_SHOWN = 3


class _Record(BaseModel, extra="forbid"):
    text: str
    is_copy: bool = False
    noted: tuple[str, str] | None = None
    """The checksums of the newer draft and of the user's file, when a note compared the two."""


_RECORDS = TypeAdapter(dict[str, _Record])


class Drafts:
    def __init__(self, root: Path, path: PurePosixPath) -> None:
        self.path = path
        self.saved: str | None = None
        self.is_damaged = False
        self._records: dict[str, _Record] = {}
        try:
            self.saved = (root / path).read_text(encoding="utf-8-sig")
            records = _RECORDS.validate_json(self.saved)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, UnicodeError, ValidationError):
            self.is_damaged = True
        else:
            self._records = {
                name: one for name, one in records.items() if paths.is_file(root / name)
            }

    def dump(self) -> str:
        records = dict(sorted(self._records.items()))
        return _RECORDS.dump_json(records, indent=2, exclude_defaults=True).decode() + "\n"

    def remember(self, file: File) -> None:
        if file.text:
            self._records[str(file.path)] = _Record(text=file.text, is_copy=file.is_copy)

    def is_untouched(self, file: File, text: str) -> bool:
        record = self._record(file)
        return record is not None and record.text == text

    def compare(self, file: File, text: str) -> str | None:
        """Say what the spec has changed in the draft of a file that the user's `text` replaced.

        The same is said at each compile, until the user edits the file again.
        """
        if (record := self._record(file)) is None:
            return self._compare_without_record(file, text)
        before, now, own = _lines(record.text), _lines(file.text), _lines(text)
        added = [line for line in now if line not in before and line not in own]
        dropped = [line for line in before if line not in now and line in own]
        noted = checksum(file.text), checksum(text)
        was_answered = record.noted and record.noted[0] == noted[0] and record.noted != noted
        if was_answered or not (added or dropped):
            self.remember(file)
            return None
        record.noted = noted
        changes = [f"now has {_quoted(added)}"] if added else []
        changes += [f"no longer has {_quoted(dropped)}"] if dropped else []
        return f"the spec's draft {' and '.join(changes)}"

    def _record(self, file: File) -> _Record | None:
        record = self._records.get(str(file.path))
        # A copy holds the user's words, and must outlive the file from which it was made.
        return None if record and record.is_copy and not file.is_copy else record

    def _compare_without_record(self, file: File, text: str) -> str | None:
        if file.is_named and not file.is_copy:
            return None
        self.remember(file)
        lacking = [one for one in file.descriptions if _words(one) not in _words(text)]
        return f"the spec has the description {_quoted(lacking)}" if lacking else None


def _lines(text: str) -> dict[str, None]:
    """The lines worth a note. A prompt need not show each field, and imports follow the code."""
    lines = map(str.strip, _FIELD_BLOCK.sub("", text).splitlines())
    return dict.fromkeys(
        line for line in lines if line and not re.match(r"from [\w.]+ import |# TODO", line)
    )


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text))


def _quoted(lines: list[str]) -> str:
    shown = (f"`{textwrap.shorten(line, 100)}`" for line in lines[:_LINES_SHOWN])
    return ", ".join(shown) + (" and more" if lines[_LINES_SHOWN:] else "")
