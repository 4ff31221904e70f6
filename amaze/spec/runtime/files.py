"""Reads the text files that people edit, however an editor saved them."""

import io
import json


def decode(data: bytes, errors: str = "strict") -> str:
    """Takes UTF-8, and the UTF-16 that Windows PowerShell's `>` writes."""
    encoding = json.detect_encoding(data)
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors).read()
