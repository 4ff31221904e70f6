"""The six examples, as they are and again with every node on a worker."""

import os
import shutil
import socket
import sys
import threading
from contextlib import ExitStack
from unittest import mock

import pytest
import yaml

from amaze.local.cluster import Cluster
from amaze.local.process import Process
from tests.spec.stand_in import StandIn
from tests.spec.workspace import EXAMPLES, Workspace

pytestmark = pytest.mark.slow

NAMES = sorted(path.parent.name for path in EXAMPLES.glob("*/agent.yaml"))


@pytest.fixture(scope="module")
def stand_in(no_real_provider):
    with StandIn() as server, mock.patch.dict(os.environ, server.environment):
        yield server


@pytest.fixture
def api(stand_in):
    stand_in.requests.clear()
    return stand_in


@pytest.fixture(scope="module", params=["local", "on workers"])
def workspace(request, tmp_path_factory, stand_in, mcp_url):
    """One project with all six, so that one worker imports the libraries for all."""
    is_remote = request.param == "on workers"
    with ExitStack() as stack:
        root = tmp_path_factory.mktemp("examples").resolve() / "project"
        space = stack.enter_context(Workspace(root).entered())
        for name in NAMES:
            build(space, name, is_remote, mcp_url)
        assert space.ruff_findings() == ""
        if is_remote:
            cluster = stack.enter_context(Cluster())
            cluster.start_worker(*(f"{name}.handlers" for name in NAMES), cwd=root)
            stack.enter_context(mock.patch.dict(os.environ, AMAZE_BROKER_URL=cluster.url))
            # Only the worker keeps its key, so a node that ran here would answer offline.
            del os.environ["OPENAI_API_KEY"]
        yield space


def build(workspace, name, is_remote, mcp_url):
    for path in shutil.copytree(EXAMPLES / name, workspace.root / "specs" / name).rglob("*.yaml"):
        spec = yaml.load(path.read_text(), yaml.BaseLoader)
        if name == "react_agent":
            spec["tools"]["multiply"]["server_url"] = mcp_url
            spec["nodes"]["tools"] = {}
        for node in spec["nodes"].values():
            node["remote"] = is_remote
        workspace.write(path, spec)
    output = workspace.compile(name=f"specs/{name}/agent.yaml").stdout
    assert ("AmazeGraph(" in workspace.read(f"{name}/graphs/graph.py")) == is_remote
    assert (f"celery -A {name}.handlers worker" in output) == is_remote


@pytest.fixture(scope="module")
def mcp_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, str(EXAMPLES / "react_agent/server.py"), str(port)]
    log, env = (
        tmp_path_factory.mktemp("mcp") / "log",
        {**os.environ, "FASTMCP_CHECK_FOR_UPDATES": "off"},
    )
    server = Process("The MCP server", command, log_file=log, env=env)
    try:
        server.wait_until_ready(lambda: "Uvicorn running" in server.log or None, 100)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        server.kill()


def system(request):
    return request["messages"][0]["content"]


def contents(state):
    return [message["content"] for message in state["messages"]]


def test_simple_rag_answers_from_what_a_real_embedding_model_ingested(workspace, api):
    workspace.write("configs/config.yaml", "ingestion: {files: [notes]}")
    workspace.write("notes/cats.md", "Kittens purr when they are content.")
    workspace.write("notes/ships.md", "Container vessels unload at the harbour.")
    workspace.write("notes/bread.md", "Yeast makes dough rise.")
    assert workspace.amaze("ingest").exit_code == 0
    api.reply = system
    state = workspace.final_state("simple_rag", "What sound does a happy cat make?")
    assert state["documents"][0]["metadata"] == {"source": "notes/cats.md"}
    assert len(state["documents"]) == 2
    assert "say so.\n\nKittens purr" in state["answer"]


def test_multi_agent_follows_its_supervisors_choices(workspace, api):
    api.replies(
        *({"next": "coder"}, "The steps.", "The code."),
        *({"next": "researcher"}, "The facts."),
        {"next": "FINISH"},
    )
    state = workspace.final_state("multi_agent", "Sort a list")
    assert contents(state) == ["Sort a list", "The steps.", "The code.", "The facts."]
    assert set(state) == {"messages", "next"}
    assert "coder: Writes Python code." in system(api.requests[0])


def test_react_agent_calls_a_local_tool_and_a_real_mcp_server(workspace, api):
    api.replies(("search", {"query": "six"}), ("multiply", {"a": 6, "b": 7}), "It is 42.")
    said = contents(workspace.final_state("react_agent", "Six times seven?"))
    assert said[2].endswith("Nothing found for: six")
    assert said[4][0]["text"] == "42"
    assert said[5] == "It is 42."
    assert [one["function"]["name"] for one in api.requests[0]["tools"]] == ["search", "multiply"]


def test_parallel_fanout_works_on_all_tasks_at_once(workspace, api):
    together = threading.Barrier(3, timeout=30)

    def reply(request):
        if system(request).startswith("Do this"):
            together.wait()
            return request["messages"][-1]["content"].upper()
        return (
            {"items": ["a", "b", "c"]} if system(request).startswith("Split") else system(request)
        )

    api.reply = reply
    state = workspace.final_state("parallel_fanout", "Letters")
    assert state["results"] == ["A", "B", "C"]
    assert state["answer"].endswith("results:\nA\nB\nC")


def test_human_in_loop_pauses_and_resumes_later_with_feedback(workspace, api):
    api.replies("A draft.", "The final text.")
    paused = workspace.main("human_in_loop", "Write", "--thread", "t", stdin="n\n")
    assert "Paused before publish" in paused.stderr
    assert "main.py --thread t" in paused.stderr
    assert len(api.requests) == 1
    state = workspace.final_state("human_in_loop", "--thread", "t", stdin="Shorter\ny\n")
    assert (state["draft"], state["answer"]) == ("A draft.", "The final text.")
    assert "feedback:\nShorter" in system(api.requests[1])


def test_async_agent_awaits_two_models_at_once(workspace, api):
    together = threading.Barrier(2, timeout=30)

    def reply(request):
        if system(request).startswith("Weigh"):
            return system(request)
        together.wait()
        return "Slow." if "against" in system(request) else "Safe."

    api.reply = reply
    state = workspace.final_state("async_agent", "Go by train?")
    assert state["answer"].endswith("pros:\nSafe.\n\ncons:\nSlow.")
