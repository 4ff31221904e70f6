"""Holds the results against the list of expected failures."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from conformance.results import Result

LIST = Path(__file__).with_name("expected_failures.toml")

_LEAST_CROSSED = 1551
"""As many as cross today, so that none can drop out unseen. Raise it when more do."""
_LEAST_SHARE = 0.985
_MOST_ON_A_REPEAT = 8


def expected_failures() -> set[str]:
    return {test for kind in tomllib.loads(LIST.read_text()).values() for test in kind}


@dataclass(frozen=True)
class Verdict:
    results: Mapping[str, Result]
    """With remote nodes, and without the tests that fail on plain LangGraph too."""
    expected: Collection[str]
    failed_at_first: Collection[str] = ()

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
        return [test for test in self.results if (test in failed) != (test in self.expected)]

    def complaints(self, *, whole_suite: bool) -> list[str]:
        found = [
            f"{test} no longer fails. Remove it from {LIST.name}."
            if test in self.expected
            else f"{test} fails with remote nodes:\n{self.results[test].report}\n"
            for test in self.surprises
        ]
        if len(unsteady := self.passed_on_a_repeat) > _MOST_ON_A_REPEAT:
            found.append(
                f"More than {_MOST_ON_A_REPEAT} tests needed a repeat. Look for a race in: "
                + ", ".join(unsteady)
            )
        if whole_suite:
            found += [
                f"{test} is gone, or fails on plain LangGraph. Remove it from {LIST.name}."
                for test in sorted(set(self.expected) - self.results.keys())
            ]
            if self.crossed < _LEAST_CROSSED or len(self.passed) < _LEAST_SHARE * self.crossed:
                found.append(f"The target is {_LEAST_SHARE:.1%} of at least {_LEAST_CROSSED}.")
        return found
