"""Reads a process's inbox: the one Redis stream through which all its calls hear of anything."""

from collections.abc import Sequence
from typing import Any

from amaze.protocol import keys
from amaze.protocol.inbox import InboxMessage
from amaze.redis.periodic import PeriodicTask
from amaze.redis.resp import Connection
from amaze.settings import log

_TRIM_BYTES = 256 * 1024


class InboxReader:
    """Serves one connection. It starts at the beginning, as a failover may turn the ids back."""

    def __init__(
        self, process: str, connection: Connection, receivers: Sequence[PeriodicTask]
    ) -> None:
        self._key = (keys.INBOX + process).encode()
        self._connection = connection
        self._receivers = receivers
        self._last_id = b"0-0"
        self._untrimmed = 0

    def first_unread(self) -> str:
        """The id below which entries may be trimmed."""
        millisecond, number = self._last_id.decode().split("-")
        return f"{millisecond}-{int(number) + 1}"

    def read(self) -> None:
        """Read for as long as the connection lasts."""
        if self._untrimmed > _TRIM_BYTES:  # The lease trims too, but only at each tick.
            self._untrimmed = 0
            trim = ("XTRIM", self._key, "MINID", self.first_unread())
            self._connection.send(trim, lambda _: None)
        command = ("XREAD", "COUNT", 256, "BLOCK", 0, "STREAMS", self._key, self._last_id)
        self._connection.send(command, self._on_entries)

    def _on_entries(self, reply: Any) -> None:
        if isinstance(reply, Exception):
            raise reply
        for entry_id, entry in reply[self._key]:
            self._last_id = entry_id
            try:
                message = InboxMessage.of(entry)
                self._untrimmed += len(message.data)
                for receiver in self._receivers:
                    receiver.receive(message)
            except Exception as error:
                # Reconnecting would read the same entry again, and so for ever.
                log.error("Skipped an unreadable entry of the inbox (%s).", type(error).__name__)
        self.read()
