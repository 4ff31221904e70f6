"""The files that `amaze init` writes."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from amaze.errors import ConfigurationError

AGENT = "configs/agents/agent.yaml"
_SOURCES = {"configs/config.yaml": "config.yaml", AGENT: "agent.yaml", ".env.example": "env.txt"}


def write(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Write the missing starter files. Yield each file's path, and whether it was created."""
    for name, source in _SOURCES.items():
        path = folder / name
        if path.exists() or path.is_symlink():
            yield path, False
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write((resources.files(__name__) / source).read_bytes())
        except OSError as error:
            message = f"Cannot write {path}: {error.strerror}. Choose another folder."
            raise ConfigurationError(message) from error
        yield path, True
