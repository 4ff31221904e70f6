"""Holds the results against the list of expected failures."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from conformance.results import Result
from conformance.suite import SUITES, Suite

_LISTS = Path(__file__).with_name("expected")
_EITHER = "passes only on an idle machine"
_LEAST_SHARE = 0.98
_MOST_ON_A_REPEAT = 8


def listed(suite: Suite) -> tuple[set[str], set[str]]:
    """The tests that must fail, and those that may."""
    kinds = tomllib.loads((_LISTS / f"{suite.name}.toml").read_text())
    either = set(kinds.pop(_EITHER, ()))
    return {test for kind in kinds.values() for test in kind}, either


def complaints_about_all(verdicts: Collection["Verdict"]) -> list[str]:
    """The suites with remote tools and tasks are small, and have one target together."""
    counted = [verdict for verdict in verdicts if verdict.suite.remote != "nodes"]
    passed = sum(len(verdict.passed) for verdict in counted)
    if passed < _LEAST_SHARE * sum(verdict.crossed for verdict in counted):
        return [f"The target for tools and tasks is {_LEAST_SHARE:.0%} of the crossed tests."]
    return []


@dataclass(frozen=True)
class Verdict:
    results: Mapping[str, Result]
    """With remote handlers, and without the tests that fail on plain LangGraph too."""
    expected: Collection[str]
    failed_at_first: Collection[str] = ()
    suite: Suite = SUITES["nodes"]
    may_fail: Collection[str] = ()

    @property
    def passed(self) -> list[str]:
        results = self.results.items()
        return [test for test, result in results if result.outcome == "passed" and result.crossed]

    @property
    def failed(self) -> list[str]:
        return [test for test, result in self.results.items() if result.outcome == "failed"]

    @property
    def passed_on_a_repeat(self) -> list[str]:
        return [test for test in self.failed_at_first if self.results[test].outcome == "passed"]

    @property
    def crossed(self) -> int:
        return len(self.passed) + len(self.failed)

    @property
    def surprises(self) -> list[str]:
        failed = set(self.failed)
        judged = (test for test in self.results if test not in self.may_fail)
        return [test for test in judged if (test in failed) != (test in self.expected)]

    def complaints(self, *, whole_suite: bool) -> list[str]:
        suite, listing = self.suite, f"{_LISTS.name}/{self.suite.name}.toml"
        found = [
            f"{test} no longer fails. Remove it from {listing}."
            if test in self.expected
            else f"{test} fails with remote {suite.remote}:\n{self.results[test].report}\n"
            for test in self.surprises
        ]
        if len(unsteady := self.passed_on_a_repeat) > _MOST_ON_A_REPEAT:
            found.append(
                f"More than {_MOST_ON_A_REPEAT} tests needed a repeat. Look for a race in: "
                + ", ".join(unsteady)
            )
        if whole_suite:
            found += [
                f"{test} is gone, or fails on plain LangGraph. Remove it from {listing}."
                for test in sorted(set(self.expected) - self.results.keys())
            ]
            share, least = suite.least_share, suite.least_crossed
            if self.crossed < least or len(self.passed) < share * self.crossed:
                found.append(f"The target is {share:.1%} of at least {least}.")
        return found
