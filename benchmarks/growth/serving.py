"""What open streams cost `amaze serve`."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import psutil
from langgraph_sdk.client import LangGraphClient

from amaze.local.cluster import Cluster
from benchmarks.growth import rig
from benchmarks.growth.figure import Figure
from benchmarks.targets import Target
from conformance.server.subject import Server

STREAMS = 500

# Named and not imported, since importing it would register a graph in this process.
_GRAPHS = "benchmarks.growth.served"
_TICKS = 5


def open_streams() -> Iterator[Figure]:
    with Cluster() as cluster:
        server = Server(cluster, _GRAPHS)
        try:
            cluster.start_worker(_GRAPHS, cwd=cluster.directory)
            process = psutil.Process(server.ready().pid)
            idle, peak = process.memory_info().rss / rig.MB, rig.Peak(server.pid)
            peers = asyncio.run(_peers_while_streaming(server, cluster.directory / "gate"))
            most = idle + peak.megabytes()
        finally:
            server.kill()
    connections = peers.count(httpx.URL(cluster.url).port or 0)
    title = f"{STREAMS} open streams: the server's connections to Redis"
    yield Figure(title, connections, "connections", Target(19))
    yield Figure("  its peak memory", most, "MB", Target(300))
    yield Figure("  its memory when idle", idle, "MB")


async def _peers_while_streaming(server: Server, gate: Path) -> list[int]:
    """The ports to which the server is connected, once every stream has had some of its events."""
    gate.touch()
    all_open = asyncio.Barrier(STREAMS + 1)

    async def follow(client: LangGraphClient) -> None:
        thread = (await client.threads.create())["thread_id"]
        options: Any = {"input": {"gate": str(gate)}, "stream_mode": ["custom", "values"]}
        ticks = []
        async for part in client.runs.stream(thread, "ticking", **options):
            if part.event == "custom":
                ticks.append(part.data)
                if len(ticks) == _TICKS:
                    await all_open.wait()
        if len(ticks) < _TICKS or ticks != list(range(part.data["ticks"])):
            raise RuntimeError("A stream lost or repeated an event.")

    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    async with (
        httpx.AsyncClient(base_url=server.url, limits=limits, timeout=120, trust_env=False) as http,
        asyncio.TaskGroup() as group,
    ):
        for _ in range(STREAMS):
            group.create_task(follow(LangGraphClient(http)))
        await all_open.wait()
        sockets = psutil.Process(server.pid).net_connections("tcp")
        gate.unlink()
    return [each.raddr.port for each in sockets if each.raddr]
