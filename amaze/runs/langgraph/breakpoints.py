"""Finds a static breakpoint that a lost attempt had reached. Resuming would step over it."""

from collections.abc import Callable, Collection
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import Command, Send, StateSnapshot

from amaze.driver.langgraph.graphs import has_breakpoints
from amaze.protocol.run import RunOptions
from amaze.runs.graphs import Graph


async def state_at_breakpoint(
    graph: Graph,
    input: Any,
    config: RunnableConfig,
    options: RunOptions,
    is_own: Callable[[Any], bool],
) -> StateSnapshot | None:
    """The thread's state if the run has stopped. `is_own` knows its checkpoints' metadata."""

    async def has_stopped(inner: Any, state: StateSnapshot, before: Any, after: Any) -> bool:
        if is_own(state.metadata) and (state.metadata or {}).get("source") != "fork":
            if _meets(before, [task.name for task in state.tasks]):
                return True
            if after and state.parent_config and (state.metadata or {}).get("source") == "loop":
                parent = await graph.aget_state(state.parent_config)
                ran = [task.name for task in parent.tasks]
                if inner is graph and not is_own(parent.metadata):
                    ran += _targets(input)
                if _meets(after, ran):
                    return True
        for task in state.tasks:
            if isinstance(task.state, StateSnapshot):
                child = inner.nodes[task.name].subgraphs[0]
                if await has_stopped(child, task.state, *_breakpoints(child)):
                    return True
        return False

    own_before, own_after = _breakpoints(graph)
    before, after = options.interrupt_before or own_before, options.interrupt_after or own_after
    if not (before or after or has_breakpoints(graph)):
        return None
    state = await graph.aget_state(config, subgraphs=True)
    return state if await has_stopped(graph, state, before, after) else None


def _breakpoints(graph: Any) -> tuple[Any, Any]:
    return getattr(graph, "interrupt_before_nodes", ()), getattr(graph, "interrupt_after_nodes", ())


def _meets(breakpoints: str | Collection[str], nodes: list[str]) -> bool:
    return any(node != START if breakpoints == "*" else node in breakpoints for node in nodes)


def _targets(input: Any) -> list[str]:
    goto: Any = input.goto if isinstance(input, Command) else ()
    targets = [goto] if isinstance(goto, str | Send) else goto
    return [each.node if isinstance(each, Send) else each for each in targets]
