"""`/metrics`, for Prometheus and for autoscalers."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from amaze import admin

router = APIRouter()

_LABELS = ("queue", "graph_id", "node_name")
_COUNTERS = {
    "calls": ("amaze_calls", "Calls that have ended."),
    "errors": ("amaze_call_errors", "Calls that have failed."),
    "wait": ("amaze_call_wait_seconds", "Time that ended calls spent not executing."),
    "hits": ("amaze_cache_hits", "Calls that the cache answered."),
    "misses": ("amaze_cache_misses", "Calls to a cached node that a worker answered."),
}


@router.get("/metrics")
def metrics() -> Response:
    return Response(generate_latest(_Broker()), media_type=CONTENT_TYPE_LATEST)


class _Broker(Collector):
    def collect(self) -> Iterator[Metric]:
        try:
            nodes = admin.nodes()
            with admin.records() as records:
                totals, runs = records.traffic.totals(), records.runs.counts()
        except admin.BrokerUnavailable:
            # No depth at all, as a depth of zero would scale workers down.
            yield _up(0)
            return
        yield _up(1)
        idle = totals.keys() - {node.queue for node in nodes}
        nodes += [admin.NodeStatus.idle(queue) for queue in sorted(idle)]
        yield from _queues(nodes)
        yield from _traffic(totals)
        stored = GaugeMetricFamily("amaze_runs", "Runs in the run log.", labels=["status"])
        for status, count in runs.items():
            stored.add_metric([status], count)
        yield stored


def _up(value: int) -> Metric:
    return GaugeMetricFamily("amaze_broker_up", "Whether the broker answers.", value)


def _queues(nodes: list[admin.NodeStatus]) -> list[Metric]:
    depth, oldest, running, workers = (
        GaugeMetricFamily(name, text, labels=_LABELS)
        for name, text in (
            ("amaze_queue_depth", "Calls that wait for a worker or for the node's limits."),
            ("amaze_queue_oldest_wait_seconds", "How long the oldest of them has waited."),
            ("amaze_queue_running", "Calls that the live workers run."),
            ("amaze_workers", "Live workers that consume the queue."),
        )
    )
    for node in nodes:
        depth.add_metric(_labels(node.queue), node.depth)
        oldest.add_metric(_labels(node.queue), node.oldest_wait or 0)
        running.add_metric(_labels(node.queue), node.running)
        workers.add_metric(_labels(node.queue), len(node.workers))
    return [depth, oldest, running, workers]


def _traffic(totals: dict[str, admin.Tally]) -> Iterator[Metric]:
    for counter, (name, text) in _COUNTERS.items():
        family = CounterMetricFamily(name, text, labels=_LABELS)
        for queue, tally in totals.items():
            family.add_metric(_labels(queue), tally[counter])
        yield family
    seconds = HistogramMetricFamily("amaze_call_seconds", "Execution time.", labels=_LABELS)
    for queue, tally in totals.items():
        buckets = [(str(float(bound)).replace("inf", "+Inf"), n) for bound, n in tally.histogram()]
        seconds.add_metric(_labels(queue), buckets, tally["seconds"])
    yield seconds


def _labels(queue: str) -> list[str]:
    return [queue, *admin.split_queue(queue)]
