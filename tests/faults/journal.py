"""What handlers did, kept in files so that it outlives any fault, and the gates that hold them."""

import asyncio
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

from amaze import current_call

PATIENCE = 60

FULL_LENGTH = bool(os.environ.get("FAULTS_FULL_LENGTH"))
"""Hold the GIL for 20 s and stop Redis for 60 s, rather than for a few."""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Journal:
    def __init__(self, directory):
        self.directory = Path(directory)
        self._file = self.directory / "journal"

    def job(self, name="call", **more):
        return {"journal": str(self.directory), "name": name, **more}

    def entries(self, event, name=None):
        lines = self._file.read_text().split("\n")[:-1] if self._file.exists() else []
        entries = [SimpleNamespace(**json.loads(line)) for line in lines]
        return [each for each in entries if each.event == event and name in (None, each.name)]

    def names(self, event):
        return [entry.name for entry in self.entries(event)]

    def wait_for(self, event, name=None, count=1):
        """The entry that makes up the count."""
        return until(lambda: self.entries(event, name)[count - 1 :])[0]

    def open(self, gate="all"):
        (self.directory / f"gate-{gate}").touch()

    def close(self, gate="all"):
        (self.directory / f"gate-{gate}").unlink()

    def is_open(self, *gates):
        return any((self.directory / f"gate-{gate}").exists() for gate in ("all", *gates))

    def write(self, **entry):
        with self._file.open("a") as file:
            file.write(json.dumps(entry) + "\n")


class Witness:
    """A handler's side of the journal."""

    def __init__(self, state):
        self._journal = Journal(state["journal"])
        self._name = state["name"]
        self._call = current_call()
        self.note("start")

    def note(self, event):
        call = self._call
        self._journal.write(
            event=event,
            name=self._name,
            attempt=call.attempt,
            key=call.idempotency_key,
            worker=call.worker,
            pid=os.getpid(),
            time=time.time(),
        )

    def may_pass(self):
        return self._journal.is_open(self._name, os.getpid())

    def block(self):
        while not self.may_pass():
            time.sleep(0.02)

    async def wait(self):
        try:
            while not self.may_pass():
                await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            self.note("cancelled")
            raise

    def end(self):
        self.note("end")
        return {"pids": [os.getpid()]}
