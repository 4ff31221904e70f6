"""Compares the rendered files with those on disk, and writes the differences."""
