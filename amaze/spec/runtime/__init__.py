"""Modules that are copied into each generated project, which then needs no AmazeGraph to run.

They import only each other, relatively. They are formatted for line lengths of both 88 and 100.
"""

from pathlib import Path

# In a generated project this file is written anew, with that project's values.
ROOT = Path()
FIELDS: list[str] = []
PROMPTS: list[str] = []
