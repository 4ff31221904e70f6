import errno
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from amaze.cli import forge
from amaze.spec.write import disk

SPEC = """
graph: {state_fields: {answer: str}}
nodes: {a: {chains: [c]}}
chains: {c: {tools: [t]}}
tools: {t: }
edges:
  - {start: START, end: a}
  - {type: conditional, start: a, router: {module: routers.r, function: one}, mappings: {k: END}}
"""
CHANGED = SPEC.replace("answer: str", "answer: str, count: int")


def edit(workspace, name):
    workspace.write(name, text := workspace.read(name) + "# Mine.\n")
    return text


def test_starter_project_runs_at_once_and_never_imports_amaze(workspace):
    workspace.amaze("init")
    assert CliRunner().invoke(forge.main, ["configs/agents/agent.yaml"]).exit_code == 0
    command = [sys.executable, "-X", "importtime", "my_agent/main.py", "Hello?"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "answer: [offline model] Hello?" in run.stdout
    assert " amaze" not in run.stderr


def test_init_never_overwrites(workspace):
    workspace.write("new/configs/config.yaml", "mine")
    assert workspace.amaze("init", "new").stdout.count("created") == 2
    assert workspace.read("new/configs/config.yaml") == "mine"
    assert "OPENAI_API_KEY" in workspace.read("new/.env.example")


def test_dry_run_shows_files_and_a_diff_and_writes_nothing(workspace):
    workspace.compile(SPEC)
    workspace.write("agent.yaml", CHANGED)
    before = workspace.files()
    output = workspace.compile(None, "--dry-run").stdout
    assert "update   src/graphs/state.py" in output
    assert "\n+    count: int\n" in output
    assert workspace.files() == before


def test_users_files_survive_even_force(workspace):
    workspace.compile(SPEC)
    names = ("graphs/nodes/a.py", "graphs/tools/t.py", "routers/r.py", "templates/c.prompt")
    mine = [edit(workspace, f"src/{name}") for name in names]
    workspace.compile(CHANGED, "--force")
    assert [workspace.read(f"src/{name}") for name in names] == mine


def test_edited_state_is_replaced_only_with_force(workspace):
    workspace.compile(SPEC)
    mine = edit(workspace, "src/graphs/state.py")
    workspace.compile()
    assert workspace.read("src/graphs/state.py") == mine
    workspace.write("agent.yaml", CHANGED.replace("{t: }", "{t: , u: }"))
    before = workspace.files()
    refused = workspace.amaze("compile", "agent.yaml")
    assert (refused.exit_code, workspace.files()) == (1, before)
    assert "--force" in refused.stderr
    workspace.compile(None, "--force")
    assert "count: int" in workspace.read("src/graphs/state.py")


def test_new_router_joins_the_users_module(workspace):
    workspace.compile(SPEC)
    mine = edit(workspace, "src/routers/r.py")
    workspace.compile(SPEC.replace("function: one", "function: two"))
    assert workspace.read("src/routers/r.py").startswith(mine)
    assert "answer" in workspace.app().invoke({"answer": ""})


def test_full_disk_halfway_changes_nothing(workspace, monkeypatch):
    workspace.compile(SPEC)
    workspace.write("agent.yaml", CHANGED.replace("{t: }", "{t: , y: , z: }"))
    before, write = workspace.files(), disk._write

    def fail_at_last(path, *rest):
        if path.name == "z.py":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *rest)

    monkeypatch.setattr(disk, "_write", fail_at_last)
    assert "No space left" in workspace.amaze("compile", "agent.yaml").stderr
    assert workspace.files() == before


def test_link_out_of_the_project_is_not_written_through(workspace, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    Path("src").mkdir()
    Path("src/graphs").symlink_to(outside)
    workspace.write("agent.yaml", SPEC)
    assert workspace.amaze("compile", "agent.yaml").exit_code == 1
    assert not list(outside.iterdir())


def test_flowchart_nests_sub_agents_and_marks_supervisors_and_remote_nodes(workspace):
    workspace.write("sub.yaml", """nodes: {end: {remote: true, description: 'a "b"'}}""")
    workspace.compile("nodes: {boss: {type: supervisor, routes_to: [s]}, s: {graphRef: sub.yaml}}")
    lines = {line.strip() for line in workspace.read("src/flowchart.md").splitlines()}
    assert {'n2{{"boss"}}', "class n2 supervisor", 'subgraph n3 ["s"]', "class n6 remote"} <= lines
    assert 'n6["end (remote)<br/>a #34;b#34;"]' in lines


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        (
            "[c]}}\nchains: {",
            "[c, e]}}\nchains: {e: , ",
            "a.py:1: note: the spec lists the chain e",
        ),
        ("[c]}", "[c], async_fn: true}", "a.py:9: note: the spec says async_fn"),
        ("graph: {", "graph: {state_schema: New, ", "a.py:6: note: the state's class is now New"),
        ("graph: {", "graph: {state_type: pydantic, ", "state.py:1: note: state_type changed"),
    ],
    ids=["chains", "async_fn", "state_schema", "state_type"],
)
def test_change_that_the_users_code_must_follow_gets_a_note(workspace, old, new, note):
    workspace.compile(SPEC)
    edit(workspace, "src/graphs/nodes/a.py")
    assert workspace.compile().stderr == ""
    assert note in workspace.compile(SPEC.replace(old, new)).stderr
