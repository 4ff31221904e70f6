"""Keeps the paths in a spec inside the project."""

import os
import posixpath
from pathlib import Path, PurePosixPath, PureWindowsPath


def relative(text: str) -> PurePosixPath | None:
    """`text` as a path below the project's root, or None if it leads elsewhere."""
    path = PurePosixPath(posixpath.normpath(text.replace("\\", "/")))
    leaves = path.is_absolute() or PureWindowsPath(text).drive or text.startswith("~")
    is_legal = text.isprintable() and all(len(part.encode()) < 250 for part in path.parts)
    return path if is_legal and not leaves and path.parts[:1] not in ((), ("..",)) else None


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` lies in `folder`, once symbolic links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(folder)


def is_file(path: Path) -> bool:
    """Like `Path.is_file`, but returns False where that raises for an overlong name."""
    return os.path.isfile(path)  # noqa: PTH113


def shown(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
