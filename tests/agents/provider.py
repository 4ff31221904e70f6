"""A local server with OpenAI's chat API. It calls a tool if it has one, and fills in any schema."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 2, "completion_tokens": 3, "total_tokens": 5}


class Provider(ThreadingHTTPServer):
    """The question `status N` is refused with that status, and `endless` is never finished."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.requests = []
        self.hung_up = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        question = str(request["messages"][-1]["content"])
        if question.startswith("status "):
            self.begin(int(question.split()[1]), "application/json")
            self.wfile.write(b'{"error": {"message": "Refused."}}')
            return
        message = reply_to(request, question)
        head = {"id": "reply", "model": request["model"]}
        ending = "tool_calls" if message.get("tool_calls") else "stop"
        if not request.get("stream"):
            self.begin(200, "application/json")
            choice = {"index": 0, "message": message, "finish_reason": ending}
            self.wfile.write(json.dumps({**head, "choices": [choice], "usage": USAGE}).encode())
            return
        head["object"] = "chat.completion.chunk"
        try:
            self.begin(200, "text/event-stream")
            for delta in deltas(message, endless=question == "endless"):
                self.event({**head, "choices": [{"index": 0, "delta": delta}]})
            self.event({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": ending}]})
            self.event({**head, "choices": [], "usage": USAGE})
            self.wfile.write(b"data: [DONE]\n\n")
        except OSError:
            self.server.hung_up.set()

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())


def reply_to(request, question):
    message = {"role": "assistant", "content": "One two three"}
    wanted = request.get("response_format", {})
    if schema := wanted.get("json_schema"):
        message["content"] = json.dumps(filled(schema["schema"]))
    elif wanted:
        message["content"] = json.dumps({"setup": "text", "punchline": "text"})
    elif request.get("tools") and request["messages"][-1]["role"] != "tool":
        tools = {each["function"]["name"]: each["function"] for each in request["tools"]}
        choice = request.get("tool_choice")
        name = choice["function"]["name"] if isinstance(choice, dict) else next(iter(tools))
        arguments = filled(tools[name]["parameters"])
        if "customer_name" in arguments:
            arguments["customer_name"] = question
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"index": 0, "id": "call", "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
    return message


def filled(schema):
    fields = schema.get("properties", {}).items()
    return {name: 3 if field.get("type") == "integer" else "text" for name, field in fields}


def deltas(message, *, endless):
    yield message | {"content": ""}
    text = message["content"] or ""
    yield from ({"content": text[start : start + 4]} for start in range(0, len(text), 4))
    while endless:
        time.sleep(0.01)
        yield {"content": "more"}
