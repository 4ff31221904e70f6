"""`celery purge` and `--purge`. Celery deletes only messages, which drivers would send again."""

import contextlib
import json
from typing import Any

import click

from amaze.protocol import keys
from amaze.redis import connection, scripts
from amaze.redis.address import Address

_BATCH = 500


def purge(address: Address, queue: str) -> int:
    """Revoke the calls that wait for `queue`, and return how many there were."""
    context = click.get_current_context(silent=True)
    if context and context.info_name == "purge" and not context.params["queues"]:
        raise SystemExit("Error: Name the queues to purge with -Q. `amaze status` lists them.")
    try:
        with connection.client(address) as client, client.pipeline() as together:
            builds: Any = client.zrange(keys.BUILDS + queue, 0, -1)
            lists = [
                keys.queue_list(queue, step, build.decode())
                for build in (b"", *builds)
                for step in keys.PRIORITY_STEPS
            ]
            for name in lists:
                together.lrange(name, 0, -1)
            *entries, held = together.zrange(keys.HELD + queue, 0, -1).execute()
            calls = [_call_id(entry) for each in entries for entry in each]
            calls += [call.decode() for call in held]
            # The lists go before the revokes, as each revoke would search them. A call that has
            # come since, and loses its message here, is sent again by its driver.
            client.unlink(*lists)
            for start in range(0, len(calls), _BATCH):
                for call in filter(None, calls[start : start + _BATCH]):
                    scripts.REVOKE.evaluate(together, call, "0")
                together.execute()
            return len(calls)
    except connection.FAILURES as error:
        raise SystemExit(f"Error: {connection.unavailable(address, error)}") from None


def _call_id(entry: Any) -> str | None:
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        return str(json.loads(entry)["headers"]["id"]).encode(errors="replace").decode()
    return None
