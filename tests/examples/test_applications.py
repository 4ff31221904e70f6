import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def chat_server():
    """An OpenAI-style endpoint that streams two tokens, and keeps the prompts that it got."""
    requests = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for token in ("In the ", "cellar."):
                chunk = {
                    "choices": [{"index": 0, "delta": {"role": "assistant", "content": token}}]
                }
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()


def test_agent_gets_its_answer_from_the_mcp_server(run):
    days = (date(2024, 12, 24) - date(2024, 2, 1)).days

    assert run("mcp_agent")[1:] == [
        "ai calls days_between with {'start': '2024-02-01', 'end': '2024-12-24'}",
        f"tool: {days}",
        f"ai: There are {days} days.",
    ]


def test_document_qa_needs_no_key_and_saves_an_approved_answer(run_alone, tmp_path):
    _, _, answer, _, sources, _ = run_alone("document_qa", typed="y\n")

    assert "within 45 days" in answer
    assert sources.startswith("Retrieved from: returns.md")
    assert answer in (tmp_path / "answers.md").read_text()


def test_document_qa_takes_a_folder_and_a_model_and_discards_a_refused_answer(
    run_alone, chat_server, tmp_path
):
    url, requests = chat_server
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.md").write_text("The meeting is on Friday.")
    (tmp_path / "notes" / "b.txt").write_text("Bicycles are stored in the cellar.")

    lines = run_alone(
        "document_qa",
        "Where can I park my bike?",
        typed="n\n",
        DOCUMENTS="notes",
        CHAT_MODEL="openai:local",
        OPENAI_BASE_URL=url,
        OPENAI_API_BASE=url,
        OPENAI_API_KEY="unused",
    )

    assert requests[0]["messages"][-1]["content"].startswith("Bicycles are stored")
    assert lines[2] == "In the cellar."
    assert lines[-1].endswith("Discarded")
    assert not (tmp_path / "answers.md").exists()
