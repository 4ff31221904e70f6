"""The dashboard's own settings."""

import os
import re
from dataclasses import dataclass

from amaze import admin
from amaze.http.access import Access


@dataclass(frozen=True)
class Options:
    broker: str
    """For display: its password is hidden."""
    flower_url: str
    access: Access

    @property
    def flower_command(self) -> str:
        """What starts the Flower that the links lead to."""
        port = re.search(r":(\d+)$", self.flower_url)
        return "celery -A workers flower" + (
            f" --port={port[1]}" if port and port[1] != "5555" else ""
        )


def from_environment(host: str) -> Options:
    access = Access.of_dashboard(host)
    flower_url = os.environ.get("AMAZE_FLOWER_URL", "").strip() or "http://127.0.0.1:5555"
    if not flower_url.startswith(("http://", "https://")):
        raise admin.ConfigurationError("AMAZE_FLOWER_URL must start with http:// or https://.")
    return Options(admin.check_settings(), flower_url.rstrip("/"), access)
