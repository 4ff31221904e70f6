import re

import pytest

pytestmark = pytest.mark.slow


def test_multi_turn_remembers_each_thread_apart(run):
    assert run("multi_turn") == ["home: tea", "office: paper", "home: tea, honey"]


def test_approval_follows_each_decision(run):
    assert run("approval") == [
        "Refund 40 euros? yes",
        "refunded",
        "Refund 9000 euros? no",
        "declined",
    ]


def test_time_travel_forks_and_keeps_the_first_run(run):
    assert run("time_travel") == [
        "first run: Why bees dance",
        "fork: Why bees swarm",
        "still in the history: Why bees dance",
    ]


def test_token_streaming_delivers_each_token_apart(run):
    text, count = run("token_streaming")

    assert text == "Bees dance to show the way to flowers."
    assert count == f"{len(text)} tokens"


def test_killed_workers_call_finishes_on_the_other_with_the_same_key(run_alone):
    story = re.fullmatch(
        r"Worker (\d+) started attempt 1 with key (\S+)\nKilled worker \1\n"
        r"Worker (\d+) started attempt 2 with key \2\nWorker \3 finished attempt 2",
        "\n".join(run_alone("kill_a_worker")),
    )

    assert story
    assert story[1] != story[3]
