"""Renders the text of a project's files from a checked spec. Nothing here writes to disk."""
