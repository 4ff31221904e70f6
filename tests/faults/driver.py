"""A driver to kill: `python -m tests.faults.driver NODE DIRECTORY [FLAG]`."""

import asyncio
import signal
import sqlite3
import sys
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from tests.faults.journal import Journal
from tests.faults.nodes import graph_of

THREAD = {"configurable": {"thread_id": "1"}}


def saver_in(directory):
    return SqliteSaver(sqlite3.connect(Path(directory, "threads"), check_same_thread=False))


if __name__ == "__main__":
    # A shell has its background jobs ignore Ctrl-C, and we inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    node, directory, *flags = sys.argv[1:]
    job = Journal(directory).job()
    if "--saved" in flags or "--resume" in flags:
        job = None if "--resume" in flags else job
        graph = graph_of(node, checkpointer=saver_in(directory), store=InMemoryStore())
        chunks = graph.stream(job, THREAD, durability="sync", stream_mode="custom")
        Journal(directory).write(event="read", name="call", numbers=[each[0] for each in chunks])
        if graph.get_state(THREAD).interrupts:
            graph.invoke(Command(resume="yes"), THREAD, durability="sync")
    elif "--stream" in flags:
        chunks = graph_of(node).stream(job, stream_mode="custom")
        Journal(directory).write(event="read", name="call", numbers=[each[0] for each in chunks])
    elif "--many" in flags:
        asyncio.run(graph_of(node).abatch([job] * 400))
    elif "--async" in flags:
        asyncio.run(graph_of(node).ainvoke(job))
    else:
        graph_of(node).invoke(job)
