"""The release cannot read a job that is in chunks, and must get it whole."""

from amaze.driver.pending import PendingCalls
from amaze.redis.blobs import BlobStore
from tests.compatibility import nodes, signals
from tests.compatibility.crashes import crash, resume_saved
from tests.compatibility.scenarios import invoke
from tests.compatibility.versions import PATIENCE

LONG = [f"item {number} " * 20 for number in range(1000)]


def note_jobs(monkeypatch):
    """Returns a list that gets each job with blobs, as it is published."""
    store, published = BlobStore.store, []

    def noting(self, call_id, payload, *args):
        published.append(payload)
        return store(self, call_id, payload, *args)

    monkeypatch.setattr(BlobStore, "store", noting)
    return published


def test_job_is_in_chunks_only_if_every_worker_of_its_queue_reads_them(sides, monkeypatch):
    published = note_jobs(monkeypatch)
    for graph_id in ("on_today", "on_released", "on_both"):
        assert invoke(graph_id, nodes.echo, LONG) == LONG
    assert [payload.is_chunked for payload in published] == [True, False, False]


def test_job_is_sent_again_whole_if_a_released_worker_has_just_joined(released, monkeypatch):
    async def as_a_moment_ago(*args):
        return True

    monkeypatch.setattr(PendingCalls, "reads_chunks", as_a_moment_ago)
    published = note_jobs(monkeypatch)
    assert invoke(released.graph_id, nodes.echo, LONG) == LONG
    assert [payload.is_chunked for payload in published] == [True, False]


def test_released_driver_resumes_a_thread_whose_dead_driver_sent_chunks(
    cluster, released, today, name, tmp_path
):
    on, path = today.graph_id, tmp_path / "threads"
    crash(today.version, cluster, on, path, name, once="running", metadata={"notes": LONG})
    first = signals.receive(f"{name} started")
    resumed = released.driver.start(resume_saved, on, path, name)

    second = signals.receive(f"{name} started")
    for _ in (first, second):
        signals.send(f"{name} go 1")
    assert resumed.result(PATIENCE)[0] == second


def test_todays_driver_adopts_a_call_that_went_in_chunks(cluster, today, name, tmp_path):
    on, path, metadata = today.graph_id, tmp_path / "threads", {"notes": LONG}
    crash(today.version, cluster, on, path, name, once="running", metadata=metadata)
    started = signals.receive(f"{name} started")
    signals.send(f"{name} go 1")

    assert today.driver.run(resume_saved, on, path, name, metadata) == (started, [started])
