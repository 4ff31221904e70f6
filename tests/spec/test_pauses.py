import re
import shlex

import pytest

from tests.docs import pages

APPROVAL = """
graph: {state_fields: {question: str, feedback: str}}
nodes: {write: , publish: }
edges:
  - {start: START, end: write}
  - {start: write, end: publish, interrupt_before: true}
"""


@pytest.mark.parametrize(
    ("typed", "publishes", "times_asked"),
    [
        ("No, do not publish this\n", False, 2),
        ("yes, but shorter\nn\n", False, 2),
        ("\n", False, 2),
        ("", False, 1),
        ("No.\ny\n", False, 1),
        ("Shorter\nYes!\n", True, 2),
    ],
)
def test_only_a_clear_yes_passes_a_pause(workspace, typed, publishes, times_asked):
    workspace.compile(APPROVAL)
    result = workspace.main("src", "Hi", stdin=typed)
    assert ("[publish]" in result.stdout) == publishes
    assert result.stderr.count("Paused before publish") == times_asked


def test_feedback_outlives_the_process_and_every_branch_still_runs_once(workspace):
    workspace.compile(
        """
        graph:
          state_fields: {messages: "list[BaseMessage]", feedback: str, tasks: "list[str]"}
          memory: {type: sqlite}
        nodes: {write: , plan: {output: tasks}, each: , publish: }
        edges:
          - {start: START, end: write}
          - {start: START, end: plan}
          - {type: fan_out, start: plan, target: each, field: tasks}
          - {start: write, end: publish, interrupt_before: true}
        """
    )
    state = workspace.final_state("src", "Hi", "--thread", "t", stdin="Shorter\nIn French\n")
    assert state["feedback"] == "Shorter\nIn French"
    assert [one["content"] for one in state["messages"]] == ["Hi", "Shorter\nIn French"]
    resumed = workspace.main("src", "--thread", "t", stdin="y\n")
    assert sorted(resumed.stdout.split()) == ["[each]", "[publish]"]
    final = workspace.app().get_state({"configurable": {"thread_id": "t"}})
    assert (final.values["feedback"], final.next) == ("Shorter\nIn French", ())


def test_manuals_first_spec_prints_what_its_page_shows(workspace):
    page = pages.DOCS / "yaml.md"
    assert workspace.compile(pages.blocks(page, "yaml")[0]).stderr == ""
    command, _, shown = pages.blocks(page, "console")[0].partition("\n")
    answer = re.compile(r"(?<=feedback\] ).*\n")
    result = workspace.main(
        "review", shlex.split(command)[-1], stdin="".join(answer.findall(shown))
    )
    # The runner buffers stderr, so its lines may come later than they do in a terminal.
    assert sorted(result.output.splitlines()) == sorted(answer.sub("", shown).splitlines())
