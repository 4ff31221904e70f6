"""Renders flowchart.md in Mermaid. Nodes get numbered ids, so that no name can break the syntax."""

import itertools
import textwrap
from collections.abc import Iterator

from amaze.spec.agent import END, FINISH, START, Agent, Edge, Node

_SHAPES = {"supervisor": "{{%s}}", "tools": "[[%s]]", "retriever": "[(%s)]"}
_STYLES = (
    "classDef supervisor fill:#fde7c8,stroke:#b45309,color:#111",
    "classDef remote stroke:#6d28d9,stroke-width:3px,stroke-dasharray:6 3",
)
_ENDINGS = {"supervisor_route": FINISH, "tool_loop": "done", "fan_out": "no items"}


def render(agent: Agent) -> str:
    chart = _lines(agent, itertools.count(1), set())
    body = "".join(f"    {line}\n" for line in [*chart, *_STYLES])
    return (
        f"# `{agent.folder}`\n\n```mermaid\nflowchart TD\n{body}```\n\n"
        "Hexagons are supervisors. A dashed border marks a node that runs on a worker.\n"
        "Dotted arrows are choices.\n"
    )


def _lines(agent: Agent, numbers: Iterator[int], drawn: set[str]) -> Iterator[str]:
    ids = {name: f"n{next(numbers)}" for name in (START, *agent.nodes, END)}
    yield f'{ids[START]}(["{START}"])'
    for node in agent.nodes.values():
        yield from _node(node, ids[node.name], numbers, drawn)
    yield f'{ids[END]}(["{END}"])'
    for edge in agent.edges:
        for label, target in _arrows(edge):
            arrow = "-->" if edge.type == "standard" else "-.->"
            caption = f'|"{_text(label)}"|' if label.strip() else ""
            yield f"{ids[edge.start]} {arrow}{caption} {ids[target]}"


def _node(node: Node, key: str, numbers: Iterator[int], drawn: set[str]) -> Iterator[str]:
    label = _text(node.name) + (" (remote)" if node.spec.remote else "")
    label += " (deferred)" if node.spec.defer else ""
    # A sub-agent used in several places is drawn once, or the chart could double at each level.
    if node.agent and node.agent.package not in drawn:
        drawn.add(node.agent.package)
        yield f'subgraph {key} ["{label}"]'
        yield from (f"    {line}" for line in _lines(node.agent, numbers, drawn))
        yield "end"
    else:
        if description := textwrap.shorten(node.spec.description[:500], 70, placeholder=" ..."):
            label += f"<br/>{_text(description)}"
        yield key + _SHAPES.get(node.kind, "[%s]") % f'"{label}"'
    if node.kind == "supervisor":
        yield f"class {key} supervisor"
    if node.spec.remote:
        yield f"class {key} remote"


def _arrows(edge: Edge) -> Iterator[tuple[str, str]]:
    captions = {"tool_loop": "tool calls", "fan_out": f"each of {edge.state_field}"}
    for label, target in edge.choices.items():
        yield captions.get(edge.type, label), target
    if edge.type != "conditional":
        words = (
            "join" if edge.joins else _ENDINGS.get(edge.type),
            "pause" if edge.pauses else None,
        )
        yield ", ".join(filter(None, words)), edge.end


def _text(words: str) -> str:
    return "".join(
        letter if letter.isalnum() or letter in " _-.,?!'/" else f"#{ord(letter)};"
        for letter in words
        if letter.isprintable()
    )
