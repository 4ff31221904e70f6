"""The fault tests' handlers, and some that depend on the process they run in."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

from celery import signals

from amaze import remote_node
from tests.faults.nodes import GRAPH

_prepared = []


@signals.worker_process_init.connect
def _prepare(**_):
    _prepared.append(os.getpid())


@remote_node(GRAPH)
def prepared(state):
    return {"cargo": _prepared == [os.getpid()]}


def use_processes(method):
    context = multiprocessing.get_context(method)
    statuses = []
    # With fork, the signal races the child's first steps, so try it often.
    for _ in range(5 if method == "fork" else 1):
        sleeper = context.Process(target=time.sleep, args=[20])
        sleeper.start()
        sleeper.terminate()
        sleeper.join()
        statuses.append(sleeper.exitcode)
    quitter = context.Process(target=int)
    quitter.start()
    quitter.join()
    if method != "fork":
        return [*statuses, quitter.exitcode]
    with context.Pool(2) as pool, ProcessPoolExecutor(1, context) as executor:
        return [*statuses, quitter.exitcode, pool.map(abs, [-1]), executor.submit(abs, -2).result()]


@remote_node(GRAPH)
def forks(state):
    return {"cargo": use_processes(state["cargo"])}


@remote_node(GRAPH)
async def forks_on_the_loop(state):
    return {"cargo": use_processes(state["cargo"])}
