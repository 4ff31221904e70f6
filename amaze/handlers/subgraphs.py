"""Has a subgraph take its input exactly once, though a takeover resumes every subgraph of a step.

The side with the checkpointer marks the checkpoint that a subgraph reads as it starts. The side
that runs the subgraph, which may be a worker, heeds that mark in `correct_input`.
"""

import inspect
from collections.abc import Container

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINT_MAP,
    CONFIG_KEY_REPLAY_STATE,
    CONFIG_KEY_RESUMING,
)
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel._loop import PregelLoop

from amaze.handlers.configurable import PRIVATE_PREFIX

_HAS_BEGUN = f"{PRIVATE_PREFIX}amaze_has_begun"
"""Whether an earlier attempt gave the subgraph its input. The prefix keeps it from being saved."""


def steps_around(config: RunnableConfig) -> dict[str, str]:
    """For the namespace of each graph around a task or subgraph, the checkpoint of its step."""
    return config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINT_MAP) or {}


def is_from_earlier_step(
    saved: CheckpointTuple, config: RunnableConfig, taken_over: Container[str]
) -> bool:
    """Whether a graph around the subgraph has gone on to another step since this was saved.

    Only the steps whose checkpoints are in `taken_over` count. Any other was resumed by the user,
    and then LangGraph's own rules hold.
    """
    parents = saved.metadata.get("parents") or {}
    steps = steps_around(config).items()
    return any(id in taken_over and parents.get(namespace) != id for namespace, id in steps)


def marked(saved: CheckpointTuple, *, has_begun: bool) -> CheckpointTuple:
    configurable = saved.config["configurable"] | {_HAS_BEGUN: has_begun}
    return saved._replace(config={**saved.config, "configurable": configurable})


def correct_input(saved: CheckpointTuple | None) -> CheckpointTuple | None:
    """Pass the result of `get_tuple` through this, on its way to the subgraph."""
    has_begun = saved.config["configurable"].get(_HAS_BEGUN) if saved else None
    if has_begun is not None and (loop := _reading_loop()):
        configurable = loop.config["configurable"]
        if not has_begun:
            # With `checkpointer=True` a subgraph has one history for the whole thread. Resumed, it
            # would drop its input and repeat an earlier turn's output.
            configurable.pop(CONFIG_KEY_RESUMING, None)
        elif configurable.get(CONFIG_KEY_REPLAY_STATE):
            # A replay never resumes a subgraph that has an input, and would add that a second time.
            loop.input = None
    return saved


def _reading_loop() -> PregelLoop | None:
    """LangGraph has no hook for this, and may give its checkpointer only a copy of its config."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name not in ("__enter__", "__aenter__"):
        frame = frame.f_back
    loop = frame and frame.f_locals.get("self")
    return loop if isinstance(loop, PregelLoop) else None
