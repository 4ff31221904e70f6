"""`python -m chaos`: exits with 1 if a promise broke."""

import argparse
import asyncio
import logging
import sys
import time

from amaze.local.cluster import Cluster
from amaze.redis import clients
from chaos import census, ledger
from chaos.faults import Faults
from chaos.load import Load
from chaos.report import Report

_WARM_UP_CALLS = 600

# With the last fault, a hung run and the census, the whole stays within five minutes.
_LAST_FAULT_AT = 220


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="orders the faults and the load")
    parser.add_argument("--short", action="store_true", help="each fault once, and no time limits")
    options = parser.parse_args()
    rounds, calls = (1, 1000) if options.short else (4, 20_000)
    logging.getLogger("amaze").setLevel(logging.ERROR)
    began = time.monotonic()

    with Cluster() as cluster, Faults(cluster, options.seed) as faults:
        faults.callback(clients.close_all)
        load = Load(faults.drivers_network.url, options.seed)
        asyncio.run(load.keep_up(lambda: load.calls >= _WARM_UP_CALLS))
        before, warm_up = census.take(cluster.url, faults.workers), load.calls

        def strike() -> None:
            struck, deadline = 0, began + _LAST_FAULT_AT
            while (struck < rounds or load.calls - warm_up < calls) and time.monotonic() < deadline:
                faults.strike_round(deadline)
                struck += 1

        async def load_and_strike() -> None:
            striking = asyncio.create_task(asyncio.to_thread(strike))
            await load.keep_up(striking.done)
            await striking

        asyncio.run(load_and_strike())
        after = census.take(cluster.url, faults.workers)
        starts = ledger.read(cluster.directory)

    report, made = Report(), load.calls - warm_up
    report.line("Seed", options.seed)
    report.line("Calls", f"{made:,} in {time.monotonic() - began:.0f} s", kept=made >= calls)
    report.line("Faults", ", ".join(f"{n} {name}" for name, n in sorted(faults.counts.items())))
    report.outcomes(load)
    report.repeats(starts, faults.blows, timed=not options.short)
    report.leaks(before, after)
    return 1 if report.broken else 0


if __name__ == "__main__":
    sys.exit(main())
