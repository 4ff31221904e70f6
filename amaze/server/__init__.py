"""Serves durable runs over the threads-and-runs part of LangGraph's HTTP API."""

from amaze.server.app import create_app

__all__ = ["create_app"]
