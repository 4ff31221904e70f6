"""The dashboard's own settings."""

import os
from dataclasses import dataclass

from amaze import admin
from amaze.http.access import Access


@dataclass(frozen=True)
class Options:
    broker: str
    """For display: its password is hidden."""
    flower_url: str
    access: Access


def from_environment(host: str) -> Options:
    access = Access.from_environment(
        host, "AMAZE_DASHBOARD_TOKEN", "AMAZE_DASHBOARD_HOSTS", at_stake="read the run log"
    )
    flower_url = os.environ.get("AMAZE_FLOWER_URL", "").strip() or "http://127.0.0.1:5555"
    if not flower_url.startswith(("http://", "https://")):
        raise admin.ConfigurationError("AMAZE_FLOWER_URL must start with http:// or https://.")
    return Options(admin.check_settings(), flower_url.rstrip("/"), access)
