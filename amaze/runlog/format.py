"""The keys of the records. R is a run's id, G a graph's, and G.N a queue. Times are epoch seconds.

amaze:run:R                 hash    v, graph_id, trace_id, thread_id, started_at, ended_at, status,
                                    driver, topology, error, error_kind, question, resumed_by,
                                    and `lost`, the id of a `run-end` that a reader had to write
amaze:events:R              stream  the run's events, each as JSON in the field `json`
amaze:runs                  zset    all runs, by their start
amaze:runs:status:<status>  zset    the same, for one status,
amaze:runs:graph:G          zset    for one graph,
amaze:runs:thread:<id>      zset    and for one thread
amaze:graphs                zset    graphs, by when they last ran or were registered
amaze:graph:G               string  the graph's latest topology, as JSON
amaze:topology:<digest>     string  a topology as some run had it
amaze:measured              zset    queues, by when they last had a call
amaze:totals:G.N            hash    the counters of `Tally`, since the hash was made
amaze:minute:<minute>:G.N   hash    the same, for one minute since the epoch
amaze:failures              zset    causes of failure, by when they last occurred
amaze:failure:<cause>       hash    v, count, first_at, run_id, graph_id, and the last `event`
amaze:logged:P              string  the number of the last batch that process P wrote
amaze:cached:G.N            hash    the `version` and `ttl` of a cached node's workers
amaze:cache:<key>           hash    v, queue, version, stored_at, outcome (a parcel), preview (JSON)
amaze:cache-index:G.N       zset    the node's entries, by when they expire
amaze:cache-put:<key>       string  JSON stored over HTTP, which no call ever reads
"""

from importlib.resources import files

from amaze import settings

VERSION = 1


def retention() -> dict[str, int]:
    """For how many seconds records are kept, how many runs, and how many events of one run."""
    return {
        "keep": max(int(settings.run_log_days() * 86_400), 1),
        "max_runs": settings.run_log_max_runs(),
        "max_events": 50_000,
    }


def script(name: str) -> str:
    """The source of one of the scripts in `lua/`. They run too seldom to be worth preloading."""
    return (files(__package__) / "lua" / f"{name}.lua").read_text(encoding="utf-8")
