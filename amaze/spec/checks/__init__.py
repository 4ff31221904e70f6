"""Resolves the references in a parsed spec into an `Agent`, and reports those that are wrong."""
