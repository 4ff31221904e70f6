"""Loads the bytes that release 1 wrote. `write_goldens.py` describes each file's fields."""

import base64
import json
from pathlib import Path
from types import SimpleNamespace

FOLDER = Path(__file__).with_name("release_1")


def load(kind):
    """The entries of `jobs`, `operations`, `outcomes` or `records`, by their names.

    An entry has its fields as attributes, and bytes where the file has `{"base64": ...}`.
    """
    entries = json.loads((FOLDER / f"{kind}.json").read_text(), object_hook=_from_base64)
    return {entry["name"]: SimpleNamespace(**entry) for entry in entries}


def restore_records(client):
    """Put the golden keys into Redis, for an hour."""
    pipeline = client.pipeline()
    for key, record in load("records").items():
        for command in record.commands:
            pipeline.execute_command(command[0], key, *command[1:])
        pipeline.expire(key, 3600)
    pipeline.execute()


def reading():
    """What the release's own `amaze.admin` showed of the golden records."""
    return json.loads((FOLDER / "reading.json").read_text())


def _from_base64(fields):
    return base64.b64decode(fields["base64"]) if fields.keys() == {"base64"} else fields
