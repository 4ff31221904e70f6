"""Writes a plan's changes to disk, and undoes them all if one fails."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from amaze.errors import ConfigurationError
from amaze.spec.problems import SpecError
from amaze.spec.write.plan import Change, Plan


def write(plan: Plan) -> None:
    if plan.problems:
        raise SpecError(plan.problems)
    with ExitStack() as undo:
        for change in plan.changes:
            try:
                if change.writes:
                    _write(plan.root / change.path, change, undo)
            except OSError as error:
                raise ConfigurationError(
                    f"Cannot write {change.path}: {error.strerror}. Nothing was changed. "
                    "Check the folder's permissions and the free space."
                ) from error
        undo.pop_all()


def _write(path: Path, change: Change, undo: ExitStack) -> None:
    data = change.new.encode(errors="surrogateescape")
    if change.action == "create":
        _make_folder(path.parent, undo)
        with path.open("xb") as file:
            undo.callback(path.unlink)
            file.write(data)
        return
    old = path.read_bytes()
    _replace(path, data.replace(b"\n", b"\r\n") if b"\r\n" in old else data)
    undo.callback(_replace, path, old)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)


def _replace(path: Path, data: bytes) -> None:
    """Replace the file atomically, so that a reloading worker never reads half of it."""
    path = path.resolve()
    draft = path.with_name(f".amaze-{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
