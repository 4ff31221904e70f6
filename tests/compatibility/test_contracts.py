"""Today's contracts read the bytes that release 1 wrote, and write the keys that it reads."""

import dataclasses
import json

import msgpack
import pytest

from amaze.driver.langgraph.context import OPERATIONS, DriverContext
from amaze.driver.rpc import RequestDispatcher
from amaze.errors import UnreadableMessage
from amaze.protocol import codec, frames, message, tokens
from amaze.protocol.codec import Payload, blobs
from amaze.protocol.frames import Frame
from amaze.protocol.inbox import InboxMessage
from amaze.protocol.job import NODE, Job
from amaze.protocol.operations import Operation
from amaze.protocol.outcome import Outcome, head_in
from amaze.redis import membership
from tests.compatibility import goldens, nodes, scenarios  # noqa: F401 - They define classes.
from tests.unit.test_message import CANVAS, with_body

JOBS, FRAMES, OUTCOMES = map(goldens.load, ("jobs", "operations", "outcomes"))


def payload_of(golden):
    return Payload(golden.head, [blobs.received(*blob) for blob in golden.blobs.items()])


def load(payload):
    return codec.load(payload, at="the test")


def with_one_more_key(payload):
    return codec.dump(load(payload) | {"from_a_later_release": 1}, to="the test")


@pytest.mark.parametrize("golden", JOBS.values(), ids=JOBS)
def test_released_job_is_read_whole_and_written_alike(golden):
    job = Job.unpack(payload_of(golden), at=golden.queue)

    assert (job.kind, job.key) == (NODE, "")
    assert load(job.pack(to=golden.queue)) == {"answer": None} | load(payload_of(golden))


@pytest.mark.parametrize("golden", OUTCOMES.values(), ids=OUTCOMES)
def test_released_outcome_is_read_whole_and_written_alike(golden):
    released = load(payload_of(golden))
    packed = Outcome.from_values(released).pack(to="the test")
    written = load(packed.payload)

    assert (packed.kind, packed.error_type) == (golden.kind, golden.error_type)
    assert repr(written.pop("error", None)) == repr(released.pop("error", None))
    # The release ignores these two where it wrote none.
    assert written == {"update": None, "traceback": ""} | released
    assert head_in(golden.celery_result) == golden.head
    ours, theirs = map(json.loads, (packed.celery_result(golden.call_id), golden.celery_result))
    assert ours | {"outcome": "", "date_done": ""} == theirs | {"outcome": "", "date_done": ""}


@pytest.mark.parametrize("golden", FRAMES.values(), ids=FRAMES)
def test_released_frame_has_the_arguments_of_todays_operation(golden):
    (frame,) = frames.unpack(golden.batch)
    operation = Operation(frame.op)

    assert frames.pack([frame._replace(op=operation)]) == golden.batch
    if operation is Operation.TOKEN:
        assert tokens.unpack(frame.body)[1].type == "AIMessageChunk"
    elif operation is not Operation.REPLY:
        assert set(load(Payload(frame.body)) if frame.body else ()) == set(operation.arguments)


def test_goldens_cover_every_released_operation():
    added_since = {
        "receipt",
        "company",
        "number",
        "model_token",
        "model_event",
        "tool_delta",
        "tools",
    }
    assert {golden.op for golden in FRAMES.values()} == set(Operation) - added_since


def test_each_served_operation_takes_its_arguments():
    taken = {op: serve.__code__.co_argcount - 1 for op, serve in OPERATIONS.items()}
    assert taken == {op: len(op.arguments) for op in OPERATIONS}


def test_readers_ignore_what_a_later_release_adds():
    job, outcome = Job({"n": 1}), Outcome({"n": 2}, worker="w")
    assert Job.unpack(with_one_more_key(job.pack(to="g.n")), at="g.n") == job
    assert Outcome.from_values(load(with_one_more_key(outcome.pack(to="d").payload))) == outcome
    assert Operation.DRAIN.from_values({"reason": "deploy", "more": 1}) == ["deploy"]
    assert frames.unpack(msgpack.packb([[*Frame("started"), "more"]])) == [Frame("started")]

    entry = b"to call kind held attempt 1 detail x data y more z".split()
    assert InboxMessage.of(entry) == ("call", "held", 1, "x", b"y")

    body = [[], {"wire": 1, "attempt": 1, "more": 1}, CANVAS]
    assert message.parse(with_body(body), "g.n")["body"] == body

    worker = membership.WorkerStatus("w", 1, "asyncio", 2)
    member = json.dumps({"worker": dataclasses.asdict(worker) | {"more": 1}})
    assert membership.read_survey([[b"g.n", [member], 0, -1, []]])[0].workers == (worker,)


def test_operation_of_a_later_release_fails_with_its_name():
    dispatcher = RequestDispatcher(DriverContext({}), "g.n", (), asynchronous=False)
    with pytest.raises(UnreadableMessage, match=r"g\.n asked for 'teleport'.*Upgrade"):
        dispatcher.serve(Frame("teleport"))
