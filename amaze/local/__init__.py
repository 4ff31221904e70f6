"""Runs a broker, workers and the demo on this machine, for the CLI and for tests."""
