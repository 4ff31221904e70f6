"""Has ruff lay out the generated modules and sort their imports."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ruff import find_ruff_bin

from amaze.errors import ConfigurationError

_SETTINGS = (
    'target-version = "py311"',
    'lint.isort.default-section = "first-party"',
    'lint.isort.known-third-party = ["amaze", "langchain_core", "langgraph", "pydantic"]',
)
_PASSES = (
    ["format"],
    # Trailing commas keep a broken line broken, whatever line length the user's own ruff has.
    ["check", "--fix-only", "--select=I001,COM812"],
    ["format"],
)


def formatted(sources: Sequence[str]) -> list[str]:
    """The user's ruff settings are ignored, so that a spec gives the same files everywhere."""
    options = ["--isolated", "--no-cache", "--quiet", *(f"--config={one}" for one in _SETTINGS)]
    try:
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{number}.py") for number in range(len(sources))]
            for file, source in zip(files, sources, strict=True):
                file.write_text(source, encoding="utf-8")
            for words in _PASSES:
                command = [find_ruff_bin(), *words, *options, "--no-respect-gitignore"]
                subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            return [file.read_text(encoding="utf-8") for file in files]
    except (OSError, subprocess.CalledProcessError) as error:
        cause = str(getattr(error, "stderr", error)).strip()
        raise ConfigurationError(
            f"ruff cannot format the generated code: {cause}. Nothing was changed. "
            "Check that `python -m ruff version` works, and that the temporary folder has room."
        ) from error
