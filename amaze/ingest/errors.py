"""Why one source is not stored."""


class SourceError(Exception):
    """One source cannot be read or stored. Ingestion goes on with the others."""


class EmptySource(SourceError):
    """The source was read, and holds no text."""
