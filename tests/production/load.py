"""A driver that keeps eight runs going until SIGTERM, and prints the builds that each run met."""

import asyncio
import signal

from tests.production import builds


async def main():
    graph, stop = builds.graph(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    async def keep_running():
        while not stop.is_set():
            print(*(await graph.ainvoke({"builds": []}))["builds"], flush=True)
            await asyncio.sleep(0.1)

    await asyncio.gather(*(keep_running() for _ in range(8)))


asyncio.run(main())
