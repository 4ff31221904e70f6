"""Runs LangGraph's tests with remote nodes: all, or the files and pytest ids that are given."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from amaze.local.cluster import Cluster
from conformance import runner, suite
from conformance.verdict import Verdict, expected_failures

_REPEATS = 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("tests", nargs="*", metavar="TEST", help="such as tests/test_retry.py")
    # Many of the tests mostly sleep, so one more process than cores is faster.
    default = min((os.cpu_count() or 1) + 1, 8)
    parser.add_argument("-n", "--processes", type=int, default=default, help="0 for one, in order")
    options = parser.parse_args()

    directory, expected = suite.fetch(), expected_failures()
    with Cluster() as cluster:
        tests = options.tests or ["tests"]
        results = runner.run(directory, tests, broker_url=cluster.url, processes=options.processes)
        failed = Verdict(results, expected).failed
        uncounted = _plain_failures(directory, failed)
        verdict = Verdict(
            {test: result for test, result in results.items() if test not in uncounted},
            expected,
            failed_at_first=[test for test in failed if test not in uncounted],
        )
        # Some tests assert on timing, which a busy machine upsets with plain nodes as well.
        for _ in range(_REPEATS):
            if surprises := verdict.surprises:
                print("Repeating in one process:", *surprises, sep="\n  ", flush=True)
                repeated = runner.run(directory, surprises, broker_url=cluster.url)
                verdict = replace(verdict, results={**verdict.results, **repeated})

    complaints = verdict.complaints(whole_suite=not options.tests)
    print(*complaints, f"{len(verdict.passed_on_a_repeat)} passed only on a repeat", sep="\n")
    print(f"{len(verdict.passed)} of {verdict.crossed} crossed tests pass")
    return 1 if complaints else 0


def _plain_failures(directory: Path, failed: list[str]) -> list[str]:
    if not failed:
        return []
    print(f"Running the {len(failed)} that failed with plain nodes", flush=True)
    tests = failed
    # One test that is left out by bad luck would bring the count below its floor.
    for _ in range(_REPEATS):
        results = runner.run(directory, tests, broker_url=None) if tests else {}
        tests = [test for test, result in results.items() if result.outcome != "passed"]
    for test in tests:
        print(f"Not counted, as it fails on plain LangGraph: {test}")
    return tests


if __name__ == "__main__":
    raise SystemExit(main())
