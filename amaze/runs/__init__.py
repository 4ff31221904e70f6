"""Durable runs: calls of the kind `graph`, whose handler is a driver and whose driver is nobody."""
