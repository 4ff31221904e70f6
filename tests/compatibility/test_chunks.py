"""The release cannot read a job that is in chunks, and must get it whole."""

from amaze.driver.pending import PendingCalls
from amaze.redis.blobs import BlobStore
from tests.compatibility import nodes
from tests.compatibility.scenarios import invoke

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
