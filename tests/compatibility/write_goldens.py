"""Writes release_1/ by running the release: `python -m tests.compatibility.write_goldens`.

Run it only to add cases. Ids and times differ from run to run, so every file changes.

Each file is a list of entries with a unique `name`, and has `{"base64": ...}` for bytes.

jobs.json        queue, head, blobs (by digest), keys (of the job)
operations.json  sender (worker or driver), op, batch (one packed frame), body, lane, request,
                 settled, blocking, arguments (their names; null where the body is no parcel),
                 and for a reply, answers (the name of the request's entry)
outcomes.json    kind, error_type, head, blobs, keys, call_id, celery_result
records.json     The name is a Redis key. commands rebuild it, each with the key left out
reading.json     is no such list, but what the release's amaze.admin read from records.json
"""

import base64
import json
import os
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import redis

from tests.compatibility.goldens import FOLDER
from tests.compatibility.versions import REPOSITORY, Driver, install_release


def main():
    # A driver imports this module too, and must not find today's code loaded.
    from amaze.testing import Cluster

    with tempfile.TemporaryDirectory() as folder, Cluster() as cluster:
        released = install_release(folder)
        os.environ["GOLDEN_TAPE"] = str(Path(folder, "tape"))
        os.environ.update(LANGSMITH_ENDPOINT=_start_langsmith_stand_in(), LANGSMITH_API_KEY="none")
        cases = "tests.compatibility.golden_cases"
        with Driver(released, cluster.url) as driver:
            queues = driver.run(_in_release, "queues")
            released.start_worker(cluster, queues, cases, name="worker@release")

            reading = driver.run(_in_release, "write_records")
            with redis.Redis.from_url(cluster.url) as client:
                files = {"records": list(_records_in(client)), "reading": reading}
            files |= driver.run(_in_release, "record_calls")

        for name, content in files.items():
            _check_no_paths(content, [folder, str(REPOSITORY)])
            text = json.dumps(content, indent=1, default=_to_base64)
            (FOLDER / f"{name}.json").write_text(text + "\n")
            print(f"{name}.json: {len(content)} entries, {len(text) // 1024} KB")


def _in_release(function, *arguments):
    from tests.compatibility import golden_cases

    return getattr(golden_cases, function)(*arguments)


def _records_in(client):
    """The run log, the cache and Celery's results, without what only live processes use."""
    live = (b"amaze:lease:", b"amaze:inbox:", b"amaze:member:", b"amaze:workers:", b"amaze:nodes")
    for key in sorted(client.keys("amaze:*") + client.keys("celery-task-meta-*")):
        if not key.startswith((*live, b"amaze:call:", b"amaze:task:")):
            yield {"name": key.decode(), "commands": _commands_for(client, key)}


def _commands_for(client, key):
    match client.type(key):
        case b"string":
            return [["SET", client.get(key)]]
        case b"hash":
            return [["HSET", field.decode(), value] for field, value in client.hgetall(key).items()]
        case b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            return [["ZADD", score, member] for member, score in members]
        case b"stream":
            entries = client.xrange(key)
            return [["XADD", id.decode(), "json", fields[b"json"]] for id, fields in entries]
    raise ValueError(f"{key} is of a type that records do not use.")


class _AcceptAll(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


def _start_langsmith_stand_in():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _AcceptAll)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def _check_no_paths(content, paths):
    text = repr(content)
    assert not [path for path in [*paths, str(Path.home())] if f"{path}/" in text]


def _to_base64(data):
    return {"base64": base64.b64encode(data).decode()}


if __name__ == "__main__":
    # Drivers look functions up by their module's name, which `__main__` is not.
    from tests.compatibility import write_goldens

    write_goldens.main()
