"""A driver under load: `python -m chaos.driver NAME SEED REST CHECKPOINTS [RUN ...]`.

It resumes the given runs, and makes new ones until SIGTERM, with REST seconds after each burst.
Then it ends those under way and stays alive, so that whatever it failed to release can be seen.
"""

import asyncio
import gc
import itertools
import logging
import signal
import sys

import uvloop

from chaos import ledger, terms
from chaos.checkpoints import InlineSaver
from chaos.load import Lane, Load, Wrong


async def main(name: str, seed: str, rest: str, checkpoints: str, *inherited: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    stopping, numbers = asyncio.Event(), itertools.count()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)

    async def make_run(lane: Lane, run: str) -> None:
        ledger.note("begin", run, name)
        problem = None
        try:
            async with asyncio.timeout(terms.HUNG_AFTER):
                await lane(run)
        except Wrong as wrong:
            problem = str(wrong)
        except Exception as error:
            logging.exception("The run %s failed.", run)
            problem = f"{type(error).__name__}: {error}"[:200]
        ledger.note("finish", run, problem)
        load.forget(run)

    async def keep_up(lane: Lane) -> None:
        while not stopping.is_set():
            await make_run(lane, f"{lane.__name__}:{name}:{next(numbers)}")
            if lane == load.burst:
                await asyncio.sleep(float(rest))

    with InlineSaver.from_conn_string(checkpoints) as saver:
        load = Load(saver, f"{seed} {name}")
        # Collecting garbage would otherwise take a good part of the CPU that the load needs.
        gc.freeze()
        gc.set_threshold(20_000)
        resumed = (make_run(load.durable, run) for run in inherited)
        await asyncio.gather(*resumed, *map(keep_up, load.lanes()))
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
