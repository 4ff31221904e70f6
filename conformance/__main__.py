"""Runs the suites with remote handlers: all, or the files and pytest ids that are given."""

import argparse
import os
from dataclasses import replace

from amaze.local.cluster import Cluster
from conformance import runner
from conformance.server import check as server_check
from conformance.suite import SUITES, Suite
from conformance.verdict import Verdict, complaints_about_all, listed

_REPEATS = 3
_SERVER = "server"
"""The check of `amaze serve`, which is chosen like a suite."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("tests", nargs="*", metavar="TEST", help="such as tests/test_retry.py")
    parser.add_argument(
        "-s", "--suite", choices=[*SUITES, _SERVER], help="by default all, or nodes for a TEST"
    )
    # Many of the tests mostly sleep, so one more process than cores is faster.
    default = min((os.cpu_count() or 1) + 1, 8)
    parser.add_argument("-n", "--processes", type=int, default=default, help="0 for one, in order")
    options = parser.parse_args()

    chosen = options.suite or (options.tests and "nodes")
    with Cluster() as cluster:
        verdicts = [
            _judge(SUITES[name], options.tests, cluster.url, options.processes)
            for name in SUITES
            if not chosen or name == chosen
        ]
        failed = (not chosen or chosen == _SERVER) and not server_check.passes(cluster)
    for verdict in verdicts:
        complaints = verdict.complaints(whole_suite=not options.tests)
        failed |= bool(complaints)
        print(*complaints, f"{len(verdict.passed_on_a_repeat)} passed only on a repeat", sep="\n")
        print(
            f"{verdict.suite.name}: {len(verdict.passed)} of {verdict.crossed} crossed tests pass"
        )
    if not chosen and (complaints := complaints_about_all(verdicts)):
        print(*complaints)
        return 1
    return int(failed)


def _judge(suite: Suite, tests: list[str], url: str, processes: int) -> Verdict:
    print(f"Running the tests of {suite.distribution} with remote {suite.remote}", flush=True)
    expected, may_fail = listed(suite)
    processes = min(processes, suite.most_processes)
    results = runner.run(suite, tests or suite.tests, broker_url=url, processes=processes)
    failed = Verdict(results, expected).failed
    uncounted = _plain_failures(suite, failed)
    verdict = Verdict(
        {test: result for test, result in results.items() if test not in uncounted},
        expected,
        failed_at_first=[test for test in failed if test not in uncounted],
        suite=suite,
        may_fail=may_fail,
    )
    # Some tests assert on timing, which a busy machine upsets with plain nodes as well.
    for _ in range(_REPEATS):
        if surprises := verdict.surprises:
            print("Repeating in one process:", *surprises, sep="\n  ", flush=True)
            repeated = runner.run(suite, surprises, broker_url=url)
            verdict = replace(verdict, results={**verdict.results, **repeated})
    return verdict


def _plain_failures(suite: Suite, failed: list[str]) -> list[str]:
    if not failed:
        return []
    print(f"Running the {len(failed)} that failed with plain {suite.remote}", flush=True)
    tests = failed
    # One test that is left out by bad luck would bring the count below its floor.
    for _ in range(_REPEATS):
        results = runner.run(suite, tests, broker_url=None) if tests else {}
        tests = [test for test, result in results.items() if result.outcome != "passed"]
    for test in tests:
        print(f"Not counted, as it fails on plain LangGraph: {test}")
    return tests


if __name__ == "__main__":
    raise SystemExit(main())
