"""Runs a handler as LangGraph would, in a context that leads back to the driver's."""
