"""What Flower, and `celery control`, need from the app that they are started with."""

from typing import Any

import click
from celery.utils.functional import maybe_list

from amaze.redis import clients, connection, scripts


def prepare(sender: Any, **_: object) -> None:
    """For `import_modules`, which Flower sends once it has its options and before it binds."""
    context = click.get_current_context(silent=True)
    if context and context.info_name == "flower":
        from tornado.options import options

        # Flower binds every interface by default, and asks for no password.
        options.address = options.address or "127.0.0.1"
        # Flower reads results through Celery's default app.
        sender.set_default()
        sender.serves_flower = True


def end_calls(broker_url: str, task_ids: Any, *, running: bool) -> None:
    """End calls through their records, as there may be no worker to hear Celery's command."""
    client = clients.acquire(broker_url)

    async def end() -> None:
        for call_id in maybe_list(task_ids) or ():
            encoded = str(call_id).encode(errors="replace")
            await client.commands.run(scripts.REVOKE, encoded, int(running))

    try:
        client.io.submit(end()).result(connection.TIMEOUT)
    finally:
        clients.release(client)
