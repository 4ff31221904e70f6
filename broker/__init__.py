"""Finds or installs, configures and runs a local Redis-protocol server."""

from .errors import BrokerError
from .executable import server_executable

__all__ = ["BrokerError", "server_executable"]
