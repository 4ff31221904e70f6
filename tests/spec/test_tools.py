import importlib
import os

import pytest

from amaze import start_run

COUNTER = '''
import itertools, os, sys
from mcp.server.mcpserver import MCPServer

server, numbers = MCPServer("counter"), itertools.count(1)

@server.tool()
def count() -> str:
    """Counts."""
    return f"{sys.argv[1]} {os.environ['WORD']} {next(numbers)}"

server.run()
'''


def agent(**tool):
    return {
        "nodes": {"a": {"chains": ["c"]}},
        "chains": {"c": {"tools": ["count"]}},
        "tools": {"count": tool},
        "edges": [{"start": "START", "end": "a"}, {"type": "tool_loop", "start": "a"}],
    }


def test_model_sees_the_error_of_a_tool_that_raises(workspace, api):
    workspace.compile(agent())
    tool = "src/graphs/tools/count.py"
    workspace.write(tool, workspace.read(tool).replace("return f", "raise OSError('Full.')  # "))
    api.replies(("count", {"query": "x"}), "Sorry.")
    assert workspace.final_state("src", "Hi")["messages"][-1]["content"] == "Sorry."
    assert api.requests[1]["messages"][-1]["content"] == "The tool failed with OSError: Full."


def test_remote_tool_runs_on_a_worker_and_the_project_as_a_durable_run(
    workspace, api, amaze_cluster, monkeypatch
):
    spec = agent(remote={"timeout": 60, "cache_ttl": 60, "max_concurrency": 2})
    printed = workspace.compile(spec | {"graph": {"memory": {"type": "sqlite"}}}).stdout
    assert "worker -Q src.count" in printed
    assert "celery -A workers worker -I src.graphs.durable" in printed
    assert workspace.ruff_findings() == ""
    tool = "src/graphs/tools/count.py"
    pid = "return str(__import__('os').getpid())  # "
    workspace.write(tool, workspace.read(tool).replace("return f", pid))

    with monkeypatch.context() as patch:
        patch.setenv("AMAZE_WORKER_WAIT", "0")
        api.replies(("count", {"query": "x"}))
        assert "celery -A src.handlers worker\n" in workspace.main("src", "Hi").output

    worker = amaze_cluster.start_worker("src.graphs.durable", cwd=workspace.root)
    api.replies(("count", {"query": "x"}), "Near.", ("count", {"query": "y"}), "Far.")
    messages = workspace.final_state("src", "Hi")["messages"]
    assert [each["content"] for each in messages[-2:]] == [str(worker.pid), "Near."]
    assert worker.pid != os.getpid()
    run = start_run("src", importlib.import_module("src.main").first_state("Hi"))
    assert [each.text for each in run.result(60)["messages"][-2:]] == [str(worker.pid), "Far."]


def test_remote_tool_that_cannot_have_its_queue_is_refused(workspace):
    [problem] = workspace.problems(agent(remote=True, source="mcp"))
    assert "`remote` on the tool node" in problem
    [problem] = workspace.problems(
        {"nodes": {"a": {"remote": True}}, "tools": {"a": {"remote": True}}}
    )
    assert "Rename one" in problem
    assert "no tool_loop edge" in workspace.notes(
        {"nodes": {"a": {}}, "tools": {"b": {"remote": True}}}
    )


def test_stdio_server_gets_its_arguments_and_secret_and_lasts_over_calls(workspace, api):
    workspace.write("counter.py", COUNTER)
    workspace.write(".env", "SECRET=bees")
    command = "python counter.py 'a b'"
    workspace.compile(agent(source="mcp", command=command, env={"WORD": "${SECRET}"}))
    api.replies(("count", {}), "One.", ("count", {}), "Two.")
    said = [workspace.final_state("src", "Hi")["messages"][2]["content"][0]["text"]]
    app = importlib.import_module("src.graphs.graph").app
    said.append(app.invoke({"messages": ["Again"]})["messages"][2].text)
    assert said == ["a b bees 1", "a b bees 2"]


@pytest.mark.parametrize(
    ("tool", "status", "message"),
    [
        ({"command": "./missing"}, 0, "Going on without count"),
        ({"command": "python", "args": ["-c", "pass"]}, 0, "Going on without count"),
        ({"command": "python", "args": ["${UNSET}"]}, 1, "needs UNSET. Set it in .env."),
    ],
)
def test_stdio_server_that_cannot_start_is_named(workspace, tool, status, message):
    workspace.compile(agent(source="mcp", **tool))
    result = workspace.main("src", "Hi")
    assert result.exit_code == status
    assert message in result.output
