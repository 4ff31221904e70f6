"""One local server that speaks the APIs of OpenAI, Groq, Anthropic and Ollama, and serves pages."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandIn(ThreadingHTTPServer):
    """`reply` turns a request into text, a dict of fields, (tool, arguments) or an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.pages = {}
        self.reply = lambda request: "Hello."
        self.environment = {
            **{f"{name}_API_KEY": "stand-in" for name in ("OPENAI", "ANTHROPIC", "GROQ")},
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{self.url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "OLLAMA_HOST"), self.url),
            **dict.fromkeys(("GROQ_BASE_URL", "GROQ_API_BASE"), self.url),
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def replies(self, *replies):
        queue = iter(replies)
        self.reply = lambda request: next(queue)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        kind = "application/json" if self.path.startswith("/api") else "text/html"
        self.answer(200 if page else 404, kind, page or b"")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append({"path": self.path, **request})
        if "embed" in self.path:
            vectors = [[text.count("a") + 1.0, text.count("o") + 1.0] for text in request["input"]]
            data = [{"index": index, "embedding": one} for index, one in enumerate(vectors)]
            body = {"data": data, "embeddings": vectors}
        else:
            reply = self.server.reply(request)
            if isinstance(reply, int):
                self.answer(reply, "application/json", b'{"error": "Refused."}')
                return
            if isinstance(reply, dict):
                schema = "Items" if "items" in reply else "Route"
                reply = (schema, reply) if request.get("tools") else json.dumps(reply)
            text, calls = (reply, []) if isinstance(reply, str) else ("", [reply])
            dialect = {"/v1/messages": anthropic, "/api/chat": ollama}.get(self.path, openai)
            body = {"id": uuid.uuid4().hex, "model": request["model"], **dialect(text, calls)}
        self.answer(200, "application/json", json.dumps(body).encode())

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def openai(text, calls):
    functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
    wanted = [{"id": uuid.uuid4().hex, "type": "function", "function": one} for one in functions]
    message = {"role": "assistant", "content": text, "tool_calls": wanted or None}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def anthropic(text, calls):
    uses = [
        {"type": "tool_use", "id": "use", "name": name, "input": given} for name, given in calls
    ]
    return {
        "type": "message",
        "role": "assistant",
        "content": uses or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def ollama(text, calls):
    wanted = [{"function": {"name": name, "arguments": given}} for name, given in calls]
    message = {"role": "assistant", "content": text, "tool_calls": wanted}
    return {"message": message, "done": True, "done_reason": "stop"}
