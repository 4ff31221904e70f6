from conformance.results import Result
from conformance.verdict import Verdict

PASSED = Result("passed", crossed=True, report="")
FAILED = Result("failed", crossed=False, report="the traceback")


def test_only_tests_in_which_a_node_crosses_or_fails_to_are_counted():
    local, skipped = Result("passed", False, ""), Result("skipped", True, "")
    verdict = Verdict({"a": PASSED, "b": FAILED, "c": local, "d": skipped}, {"b"})
    assert (verdict.passed, verdict.crossed) == (["a"], 2)
    assert verdict.complaints(whole_suite=False) == []


def test_failure_that_is_not_listed_fails_the_run():
    [complaint] = Verdict({"a": FAILED}, set()).complaints(whole_suite=False)
    assert "the traceback" in complaint


def test_listed_test_that_passes_fails_the_run():
    [complaint] = Verdict({"a": PASSED}, {"a"}).complaints(whole_suite=False)
    assert "no longer fails" in complaint


def test_listed_test_that_is_gone_fails_the_whole_run():
    results = dict.fromkeys(map(str, range(1551)), PASSED)
    [complaint] = Verdict(results, {"a"}).complaints(whole_suite=True)
    assert "is gone" in complaint


def test_too_few_tests_or_too_many_listed_ones_miss_the_target():
    listed = dict.fromkeys("abcdefghijklmnopqrstuvwx", FAILED)
    for passes, failures in [(1550, {}), (1551, listed)]:
        results = dict.fromkeys(map(str, range(passes)), PASSED) | failures
        [complaint] = Verdict(results, failures).complaints(whole_suite=True)
        assert "target" in complaint


def test_more_than_eight_passes_on_a_repeat_fail_the_run():
    tests = [f"test_{number}" for number in range(9)]
    results = dict.fromkeys(tests, Result(outcome="passed", crossed=True, report=""))

    eight = Verdict(results, (), failed_at_first=tests[:8])
    assert eight.passed_on_a_repeat == tests[:8]
    assert not eight.complaints(whole_suite=False)
    (complaint,) = Verdict(results, (), failed_at_first=tests).complaints(whole_suite=False)
    assert "test_8" in complaint
