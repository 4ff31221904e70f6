"""More workers: what they add when busy, and what they cost when idle."""

import statistics
import time
from collections.abc import Iterator

import psutil

from benchmarks.growth import rig
from benchmarks.growth.crowds import commands_a_second
from benchmarks.growth.figure import Figure
from benchmarks.growth.rig import MB, FanOut
from benchmarks.targets import Target


def scaling() -> Iterator[Figure]:
    with rig.started() as stand:
        waiting = rig.fanning_out(stand.builder(FanOut, "wait"))
        rates = {}
        for count in (1, 2, 4, 8):
            while len(stand.cluster.workers) < count:
                stand.start_worker(concurrency=4)
            rig.time_fan_out(waiting, [{"seconds": 0.05}] * 4 * count)
            calls = 60 * count
            rates[count] = calls / rig.time_fan_out(waiting, [{"seconds": 0.25}] * calls)
    yield Figure("One worker with -c 4 on calls that wait 0.25 s", rates[1], "calls/s")
    for count in (2, 4, 8):
        share = 100 * rates[count] / rates[1] / count
        yield Figure(f"  {count} workers", share, "% of linear", Target(90, at_least=True))
    yield Figure("Two workers on a CPU-bound node", _speed_up(), "x", Target(1.8, at_least=True))


def _speed_up() -> float:
    """One worker and two take turns, as the machine's speed drifts."""
    with rig.started() as one, rig.started() as two:
        for stand in (one, two, two):
            stand.start_worker(concurrency=4)
        graphs = [rig.fanning_out(stand.builder(FanOut, "compute")) for stand in (one, two)]
        rounds = [[rig.time_fan_out(graph, [{}] * 48) for graph in graphs] for _ in range(5)]
    return statistics.median(alone / together for alone, together in rounds)


def idle() -> Iterator[Figure]:
    with rig.started() as stand:
        starts = []
        for count in (2, 20):
            while len(stand.cluster.workers) < count:
                began = time.perf_counter()
                stand.start_worker()
                starts.append(time.perf_counter() - began)
            # Long enough that it matters little where a worker's rarest duty falls.
            rate = commands_a_second(stand, seconds=42) / count
            yield Figure(f"Each of {count} idle workers", rate, "commands/s", Target(15))
        resident = psutil.Process(stand.cluster.workers[0].pid).memory_info().rss / MB
        yield Figure("A worker is ready after", statistics.median(starts), "s", Target(3))
        yield Figure("  and idles at", resident, "MB", Target(150))
