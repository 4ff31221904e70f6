"""Reads the options that several commands have."""


def split_names(given: tuple[str, ...]) -> list[str]:
    """An option may be repeated, or hold several names with commas between."""
    return [name for each in ",".join(given).split(",") if (name := each.strip())]
