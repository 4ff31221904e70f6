"""The demo's handlers, which run on the workers."""

import operator
from typing import Annotated, TypedDict

from langgraph.config import get_config, get_stream_writer

from amaze import current_call, remote_node
from amaze.local.demo.corpus import NOTES, best_note, words


class Research(TypedDict, total=False):
    question: str
    topics: list[str]
    findings: Annotated[list[str], operator.add]
    report: str


class Assignment(TypedDict):
    question: str
    topic: str


@remote_node(graph_id="demo", node_name="planner")
def planner(state: Research) -> Research:
    topics = sorted(words(state["question"]) & NOTES.keys())
    _tell_driver(f"split the question into {len(topics)} topics")
    return {"topics": topics}


@remote_node(graph_id="demo", node_name="researcher")
def researcher(state: Assignment) -> Research:
    topic = state["topic"]
    finding = best_note(topic, words(state["question"]) - NOTES.keys())
    _tell_driver(f"ranked {len(NOTES[topic])} notes on {topic}")
    return {"findings": [finding]}


@remote_node(graph_id="demo", node_name="writer")
def writer(state: Research) -> Research:
    lines = [f"{number}. {finding}" for number, finding in enumerate(state["findings"], 1)]
    _tell_driver(f"listed {len(lines)} findings")
    return {"report": "\n".join(lines)}


def _tell_driver(did: str) -> None:
    node = get_config()["metadata"]["langgraph_node"]
    get_stream_writer()({"worker": current_call().worker, "node": node, "did": did})
