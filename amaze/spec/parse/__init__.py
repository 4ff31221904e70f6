"""Parses the YAML files, and validates their keys and values against the pydantic models."""
