"""A compiled project under `amaze serve`, as LangGraph's client meets it."""

import pytest
from langgraph_sdk import get_sync_client

from conformance.server.subject import Server

DURABLE = "src.graphs.durable"
SPEC = """
graph:
  memory: {type: MEMORY}
  state_fields: {messages: "list[BaseMessage]", published: bool}
nodes:
  draft: {chains: [writer], remote: true}
  publish:
chains:
  writer: {description: Write a draft.}
edges:
  - {start: START, end: draft}
  - {start: draft, end: publish, interrupt_before: true}
"""


@pytest.mark.parametrize("memory", ["sqlite", "postgres"])
def test_client_streams_edits_and_resumes_a_compiled_project(
    workspace, amaze_cluster, memory, request, monkeypatch
):
    if memory == "postgres":
        monkeypatch.setenv("POSTGRES_URL", request.getfixturevalue("fresh_postgres"))
    workspace.compile(SPEC.replace("MEMORY", memory))
    workspace.write("src/graphs/nodes/publish.py", "def publish(state): return {'published': True}")
    server = Server(amaze_cluster, DURABLE, env={"PYTHONPATH": str(workspace.root)})
    request.addfinalizer(server.kill)
    amaze_cluster.start_worker(DURABLE, cwd=workspace.root)

    with get_sync_client(url=server.ready().url, api_key=None, timeout=60) as client:
        thread = client.threads.create()["thread_id"]
        question = {"messages": [{"role": "user", "content": "Announce the harvest."}]}
        parts = client.runs.stream(thread, "src", input=question, stream_mode="messages-tuple")
        tokens = [part.data[0]["content"] for part in parts if part.event == "messages"]
        assert "Announce the harvest." in (draft := "".join(tokens))  # The offline model echoes.
        assert client.threads.get_state(thread)["next"] == ["publish"]

        client.threads.update_state(thread, {"messages": [{"role": "user", "content": "Good."}]})
        state = client.runs.wait(thread, "src", input=None)
        said = [message["content"] for message in state["messages"]]
        assert said == ["Announce the harvest.", draft, "Good."]
        assert state["published"] is True
        history = client.threads.get_history(thread, metadata={"source": "update"})
        assert [each["next"] for each in history] == [["publish"]]
        assert "published" in client.assistants.get_schemas("src")["state_schema"]["properties"]

        client.threads.delete(thread)
        assert client.threads.create(thread_id=thread, graph_id="src")["values"] is None
    assert "Traceback" not in server.log
