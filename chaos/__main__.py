"""`python -m chaos`: exits with 1 if a promise broke, or else with 130 if it was stopped early."""

import argparse
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable

from amaze.local.cluster import Cluster
from chaos.report import Report
from chaos.runs.trial import RunTrial
from chaos.trial import Plan, Trial


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="orders the faults and the load")
    parser.add_argument("--calls", type=int, help="at least so many; 20,000 unless --short")
    parser.add_argument("--runs", type=int, help="durable runs; 10,000 unless --short")
    parser.add_argument("--only", choices=["calls", "runs"], help="one of the two trials")
    parser.add_argument("--short", action="store_true", help="only overlaps, and no time limits")
    options = parser.parse_args()
    plan = Plan(options.seed, options.calls or (0 if options.short else 20_000), options.short)
    runs = options.runs or (0 if options.short else 10_000)

    stopped, is_broken = _set_by_a_signal(), False
    trials: dict[str, Callable[[Cluster], Report]] = {
        "calls": lambda cluster: Trial(cluster, plan, stopped).run(),
        "runs": lambda cluster: RunTrial(cluster, plan.seed, runs, plan.short, stopped).run(),
    }
    for name, trial in trials.items():
        if options.only in (None, name) and not stopped.is_set():
            is_broken |= _breaks(trial)
    return 1 if is_broken else 130 if stopped.is_set() else 0


def _breaks(trial: Callable[[Cluster], Report]) -> bool:
    with Cluster() as cluster:
        if not trial(cluster).broken:
            return False
        kept, skipped = tempfile.mkdtemp(prefix="chaos-"), shutil.ignore_patterns("data", "*.db*")
        shutil.copytree(cluster.directory, kept, ignore=skipped, dirs_exist_ok=True)
        print(f"The ledger and the logs are in {kept}")
    return True


def _set_by_a_signal() -> threading.Event:
    stopped, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def stop(*_: object) -> None:
        stopped.set()
        # A second signal ends the trial without a report.
        for number in numbers:
            signal.signal(number, signal.default_int_handler)

    for number in numbers:
        signal.signal(number, stop)
    return stopped


if __name__ == "__main__":
    sys.exit(main())
