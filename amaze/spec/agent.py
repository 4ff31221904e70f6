"""A checked spec with every default filled in. `checks` builds it, and `render` reads it."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from amaze.spec.parse import config, schema
from amaze.spec.parse.annotations import Type
from amaze.spec.parse.document import Document
from amaze.spec.problems import Note

START, END = "START", "END"
FINISH = "FINISH"
"""The answer with which a supervisor says that the work is done."""


class Symbol(NamedTuple):
    """A Python name, with the full dotted path of the module that defines it."""

    module: str
    name: str


ADD = Symbol("operator", "add")
ADD_MESSAGES = Symbol("langgraph.graph.message", "add_messages")


@dataclass
class Field:
    name: str
    type: Type
    reducer: Symbol | None = None

    @property
    def is_text(self) -> bool:
        return self.type.required.name == "str"

    @property
    def takes_text(self) -> bool:
        """Whether the field can hold a model's text, as its value or as an item of a list."""
        return self.is_text or self.type.name == "Any" or self.type.item in ("str", "Any")


@dataclass
class Prompt:
    path: PurePosixPath | None
    """The prompt's file, relative to the project's root. None if the prompt is inline."""
    text: str
    """The inline prompt, or the draft of the file."""
    is_named: bool = False
    """Whether the spec names the file."""
    is_copy: bool = False
    """Whether `text` was read from beside a spec that lies outside the project."""


@dataclass
class Tool:
    name: str
    symbol: Symbol
    spec: schema.Tool


@dataclass
class Chain:
    symbol: Symbol
    description: str
    provider: str
    model: str
    temperature: float
    prompt: Prompt
    tools: list[Tool] = field(default_factory=list)


@dataclass
class Node:
    name: str
    kind: Literal["standard", "supervisor", "retriever", "tools", "agent"]
    symbol: Symbol
    spec: schema.Node
    chains: list[Chain] = field(default_factory=list)
    """The chains that the node calls. A supervisor's only chain chooses its route."""
    tools: list[Tool] = field(default_factory=list)
    agent: "Agent | None" = None


@dataclass
class Edge:
    type: str
    start: str
    end: str = END
    choices: dict[str, str] = field(default_factory=dict)
    """The nodes that may run in place of `end`, by the label that picks them."""
    pauses: bool = False
    router: Symbol | None = None
    state_field: str = ""
    """The state field that holds a supervisor's route, a tool loop's messages or fan-out items."""
    key: str = ""
    """The name under which a fan-out sends each item."""
    joins: tuple[str, ...] = ()
    """For `start: [a, b]`, which gives an edge for each start: all the starts."""

    @property
    def targets(self) -> list[str]:
        ends = [] if self.type == "conditional" else [self.end]
        return [*self.choices.values(), *ends]


@dataclass
class Agent:
    """One spec file's graph. A node that runs a sub-agent holds it in `Node.agent`."""

    document: Document
    spec: schema.AgentFile
    folder: PurePosixPath
    graph_id: str
    state: Symbol
    fields: dict[str, Field] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    chains: dict[str, Chain] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    @property
    def package(self) -> str:
        return ".".join(self.folder.parts)

    @property
    def is_pydantic(self) -> bool:
        return self.spec.graph.state_type == "pydantic"

    @property
    def messages(self) -> str | None:
        """The name of the state field that holds the conversation, if there is one."""
        found = [name for name, one in self.fields.items() if one.reducer == ADD_MESSAGES]
        return "messages" if "messages" in found else next(iter(found), None)

    @property
    def deferred(self) -> set[str]:
        return {name for name, node in self.nodes.items() if node.spec.defer}

    @property
    def pauses(self) -> bool:
        return any(edge.pauses for agent in self.all_agents() for edge in agent.edges)

    @property
    def remote_tools(self) -> list[Tool]:
        return [tool for tool in self.tools.values() if tool.spec.remote]

    @property
    def has_remote_parts(self) -> bool:
        return bool(self.remote_tools) or any(node.spec.remote for node in self.nodes.values())

    @property
    def has_durable_memory(self) -> bool:
        return self.spec.graph.memory.type in ("sqlite", "redis", "postgres")

    def all_agents(self) -> list["Agent"]:
        """This agent and its sub-agents at every depth, each listed once."""
        children = {node.agent.folder: node.agent for node in self.nodes.values() if node.agent}
        return [self, *(member for child in children.values() for member in child.all_agents())]

    def all_chains(self) -> list[Chain]:
        """The spec's chains, and those with which supervisors choose."""
        supervisors = (node for node in self.nodes.values() if node.kind == "supervisor")
        return [*self.chains.values(), *(node.chains[0] for node in supervisors)]

    def routes_of(self, node: Node) -> list[str]:
        """The nodes among which a supervisor chooses."""
        edges = [e for e in self.edges if (e.type, e.start) == ("supervisor_route", node.name)]
        listed = [*node.spec.routes_to, *(route for edge in edges for route in edge.choices)]
        return [route for route in dict.fromkeys(listed) if route in self.nodes]

    def shared_with(self, child: "Agent") -> list[str]:
        allowed = self.spec.graph.shared_fields
        both = [name for name in self.fields if name in child.fields]
        return both if allowed is None else [name for name in both if name in allowed]


@dataclass
class Project:
    root: Path
    config: config.ProjectFile
    agent: Agent
    notes: list[Note]
