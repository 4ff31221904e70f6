"""Gives a command the settings in `.env`, read as a compiled project reads them."""

import os

import click

_loaded: set[str] = set()


def load() -> None:
    """Add the working directory's `.env` to the environment. A variable that is set wins."""
    from amaze.spec.runtime.environment import load_environment

    before = set(os.environ)
    try:
        load_environment()
    except (OSError, ValueError) as error:
        # The error's own text may quote the file, which holds secrets.
        reason = error.strerror if isinstance(error, OSError) else "it is not plain text"
        raise click.ClickException(f"Could not read .env: {reason}. Mend or remove it.") from None
    _loaded.update(os.environ.keys() - before)


def environment_without() -> dict[str, str]:
    """The environment for a child that is to read the file itself, as it may have changed."""
    return {name: value for name, value in os.environ.items() if name not in _loaded}
