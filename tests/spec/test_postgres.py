import os
import socket

import psycopg
import pytest

SPEC = """
graph: {memory: {type: postgres}}
nodes: {a: , b: }
edges: [{start: START, end: a}, {start: a, end: b, interrupt_before: true}]
"""


def test_postgres_keeps_a_paused_thread_between_runs_and_over_a_lost_connection(
    workspace, fresh_postgres
):
    workspace.compile(SPEC)
    config = {"configurable": {"thread_id": "t"}}
    os.environ["POSTGRES_URL"] = fresh_postgres
    workspace.final_state("src", "one", "--thread", "t", stdin="two\n")
    app = workspace.app()
    assert app.get_state(config).next == ("b",)
    with psycopg.connect(fresh_postgres) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    assert [message.text for message in app.invoke(None, config)["messages"]] == ["one", "two"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "has no address"),
        ("postgres//me:secret@host", "is malformed"),
        ("postgresql://me:secret@127.0.0.1:{port}/db", "Postgres cannot hold the memory"),
    ],
)
def test_postgres_out_of_reach_names_the_fix_and_no_password(workspace, url, message):
    workspace.compile(SPEC)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        os.environ["POSTGRES_URL"] = url.format(port=closed.getsockname()[1])
        output = workspace.main("src", "Hi").output
    assert message in output
    assert "POSTGRES_URL" in output
    assert "secret" not in output
