"""A driver that dies in the midst of a call, and leaves a thread for another to resume."""

import redis
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore

from amaze import admin
from tests.compatibility import nodes
from tests.compatibility.signals import until
from tests.compatibility.versions import PATIENCE, Driver


def crash(version, cluster, on, path, name, *, once, store=True, metadata=None):
    """Kill a driver of `gated` once its call is in the given state, and return the call's id."""
    with Driver(version, cluster.url) as driver, redis.Redis.from_url(cluster.url) as client:
        driver.start(_run_saved, on, path, name, {"value": name}, store, metadata)
        call_id = until(lambda: _call_of(name))
        until(lambda: state_of(call_id) == once)
        alive = b"amaze:alive:" + client.hget(f"amaze:call:{call_id}", "driver")
        driver.kill()
        until(lambda: not client.pubsub_channels(alive))
    return call_id


def resume_saved(on, path, name, metadata=None):
    """What the call returned, and what it put in the store of the driver that resumed."""
    return _run_saved(on, path, name, None, True, metadata)


def state_of(call_id):
    with admin.records() as records:
        call = records.runs.whereabouts([call_id]).get(call_id)
    return call and call.state


def _run_saved(on, path, name, given, with_store, metadata=None):
    store, builder = InMemoryStore(), nodes.chain(on, nodes.gated, worker_wait=PATIENCE)
    with SqliteSaver.from_conn_string(path) as saver:
        graph = builder.compile(saver, store=store if with_store else None)
        config = {"configurable": {"thread_id": name}, "metadata": metadata or {}}
        result = graph.invoke(given, config, durability="sync")
    return result["value"], [item.value for item in store.search(("calls",))]


def _call_of(thread):
    with admin.records() as records:
        runs, _ = records.runs.page(1, thread=thread)
        events = records.runs.events(runs[0].run_id) if runs else []
    return next((event["call_id"] for event in events if "call_id" in event), None)
