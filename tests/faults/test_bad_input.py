import base64
import json
import os
import uuid

import msgpack
import pytest

from amaze import AmazeGraphError, PayloadTooLarge
from amaze.errors import UnreadableMessage
from amaze.protocol import codec, message
from tests.faults.journal import until
from tests.faults.nodes import RELAYS

QUEUE = "faults.quick"
NORMAL = f"{QUEUE}\x06\x163"


def altered(body=None, headers=None, **fields):
    envelope = json.loads(message.build(str(uuid.uuid4()), QUEUE, 1, 3)) | fields
    envelope["headers"] |= headers or {}
    if body is not None:
        envelope["body"] = base64.b64encode(json.dumps(body).encode()).decode()
    return json.dumps(envelope)


def test_garbage_in_a_queue_is_set_aside_and_the_worker_goes_on(served):
    served.redis.delete("amaze:rejected")
    garbage = [b"", b"\xff\x00", "not json", "[1]", "null", "{}", "[" * 100_000]
    garbage += [altered(body=[1]), altered(headers={"task": "other"}), altered(headers={"id": 7})]
    garbage += [altered(**{"content-type": "application/x-python-serialize"})]
    nobodys = [altered(), altered(headers={"expires": "soon", "timelimit": "x"})]

    served.redis.lpush(QUEUE, *nobodys * 3, *garbage)

    until(lambda: served.redis.llen("amaze:rejected") >= len(garbage))
    runs = [served.start("gated", f"call-{number}") for number in range(4)]
    served.journal.wait_for("start", count=4)
    served.journal.open()
    assert all(run.result() for run in runs)


def test_key_of_the_wrong_type_fails_only_the_calls_that_need_it(served):
    (worker, *_) = served.cluster.workers
    served.redis.set(NORMAL, "someone else's", ex=600)
    served.callback(served.redis.delete, NORMAL)

    with pytest.raises(AmazeGraphError, match=r"faults\.quick.* not a list"):
        served.start("quick").result()
    until(lambda: "not a list" in worker.log)
    assert served.start("brief").result()
    assert served.start("quick", priority="low").result()
    assert served.waiting("quick") == 0
    assert served.redis.get(NORMAL) == b"someone else's"

    served.redis.delete(NORMAL)
    assert served.start("quick").result()
    assert worker.log.count("not a list") == 1


def test_call_whose_queue_is_overwritten_fails_and_the_driver_keeps_its_link(served, caplog):
    queue = "faults.unserved\x06\x163"
    run = served.start("unserved")
    until(lambda: served.waiting("unserved"))

    served.redis.set(queue, "someone else's", ex=600)
    served.callback(served.redis.delete, queue)

    with pytest.raises(AmazeGraphError, match="not a list"):
        run.result()
    assert "Lost the broker" not in caplog.text


def test_message_of_an_unknown_wire_version_fails_with_both_versions(served, monkeypatch):
    monkeypatch.setattr(message, "VERSION", 99)

    with pytest.raises(UnreadableMessage, match=rf"version 99\b.*version {codec.VERSION}\b"):
        served.start("quick").result()


def test_job_of_an_unknown_wire_version_fails_with_both_versions(served, monkeypatch):
    dump = codec.dump

    def dump_as_later_release(*args, **options):
        parcel = dump(*args, **options)
        parcel.head = msgpack.packb([99, *msgpack.unpackb(parcel.head)[1:]])
        return parcel

    monkeypatch.setattr(codec, "dump", dump_as_later_release)

    with pytest.raises(UnreadableMessage, match=rf"version 99\b.*version {codec.VERSION}\b"):
        served.start("quick").result()


def test_state_of_20_mb_passes_through_30_nodes(served):
    cargo = [os.urandom(2**20) for _ in range(20)]

    state = served.graph(*RELAYS).invoke({"cargo": cargo}, {"recursion_limit": 40})

    assert state["cargo"] == cargo[10:] + cargo[:10]


def test_payload_past_the_limit_is_refused_before_it_is_queued(served, monkeypatch):
    monkeypatch.setenv("AMAZE_MAX_PAYLOAD_MB", "1")
    nested = []
    for _ in range(10_000):
        nested = [nested]

    for cargo in (bytes(2**21), nested):
        with pytest.raises(PayloadTooLarge):
            served.start("unserved", job={"cargo": cargo}).result()
