import re
from collections import Counter

import pytest


def spec(arrows, **options):
    """`a>b` is an edge, `a+b>c` a join, `a>b|c` a choice, and `a*b` a fan-out."""
    edges = []
    for arrow in arrows.split():
        start, end = re.split("[>*]", arrow)
        if "*" in arrow:
            edges.append({"type": "fan_out", "start": start, "target": end, "field": "xs"})
        elif "|" in end:
            mappings = {name: name for name in end.split("|")}
            edges.append({"type": "conditional", "start": start, "mappings": mappings})
        else:
            edges.append({"start": start.split("+") if "+" in start else start, "end": end})
    nodes = {name: options.get(name, {}) for name in re.findall("[a-z]+", arrows)}
    return {"nodes": nodes, "edges": edges}


FORK = "START>legal START>fetch fetch>finance"
UNEVEN = f"{FORK} legal>merge finance>merge merge>publish"
JOINED = f"{FORK} legal+finance>merge merge>publish"


def runs(workspace):
    return Counter(node for chunk in workspace.app().stream({"messages": []}) for node in chunk)


def test_uneven_branches_run_their_join_twice_and_the_note_names_both_cures(workspace):
    (note,) = workspace.compile(spec(UNEVEN)).stderr.splitlines()
    assert "'merge' and all after it can run twice" in note
    assert "`start: [legal, finance]`" in note
    assert "`defer: true`" in note
    assert runs(workspace)["publish"] == 2


@pytest.mark.parametrize(("arrows", "defer"), [(JOINED, False), (UNEVEN, True)])
def test_waiting_node_runs_once_and_its_reply_is_the_answer(workspace, arrows, defer):
    waiting = spec(arrows, merge={"defer": defer, "chains": ["c"]}) | {"chains": {"c": {}}}
    waiting["graph"] = {"state_fields": {"messages": "list[BaseMessage]", "answer": "str"}}
    assert workspace.compile(waiting).stderr == ""
    assert set(runs(workspace).values()) == {1}
    assert workspace.app().invoke({"messages": ["Hi"]})["answer"] == "[offline model] Hi"


@pytest.mark.parametrize(
    ("arrows", "twice"),
    [
        ("START>a START>b a>m b>m", []),
        ("START>a|b a>c c>m b>m", []),
        ("START>a START>b a>m b>m m>a|END", []),
        ("START>f f>a f>b a>m b>m m>f|END", []),
        ("START>a START>b a>m b>m m>p|q q>r p>z r>z", []),
        ("START>a START>m a>m", ["m"]),
        ("START>a START>b a>t|m t>a b>m", ["m"]),
        ("START>a START>b b>c a>m c>m m>b|END", ["m"]),
        ("START>a START>b START>c a+b>j j>m c>m", ["m"]),
        ("START*w w>p|q q>r p>m r>m", ["m"]),
    ],
)
def test_note_is_on_exactly_the_nodes_where_branches_arrive_apart(workspace, arrows, twice):
    assert re.findall(r"'(\w+)' and all after it", workspace.notes(spec(arrows))) == twice


def test_join_of_branches_that_exclude_each_other_gets_a_note(workspace):
    assert "'m' waits for both 'a' and 'b'" in workspace.notes(spec("START>a|b a+b>m"))


@pytest.mark.parametrize("arrows", ["START>s s>a a>b b>a", "START>s s>s|a|END a>b b>a"])
def test_note_on_a_loop_with_no_exit_names_its_nodes(workspace, arrows):
    (note,) = workspace.notes(spec(arrows)).splitlines()
    assert "the loop through 'a', 'b' has no way out" in note


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        ("{start: [START, a], end: b}", "START cannot stand here"),
        ("{start: [], end: b}", "names no node"),
        ("{type: tool_loop, start: [a, b]}", "only a standard edge can wait"),
    ],
)
def test_join_that_langgraph_cannot_build_is_refused(workspace, edge, message):
    assert message in "".join(workspace.problems(f"nodes: {{a: , b: }}\nedges: [{edge}]"))
