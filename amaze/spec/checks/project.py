"""Loads and checks a spec, with the project file and the sub-agents that the spec refers to."""

import sys
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from amaze.spec import names, paths
from amaze.spec.agent import Agent, Node, Project, Symbol
from amaze.spec.checks import state
from amaze.spec.checks.components import ComponentResolver
from amaze.spec.checks.edges import EdgeResolver
from amaze.spec.checks.symbols import SymbolTable
from amaze.spec.parse import config, document
from amaze.spec.parse.document import Document
from amaze.spec.parse.schema import AgentFile, Memory
from amaze.spec.parse.section import validate
from amaze.spec.problems import Report, SpecError, suggestion

MAX_NESTING = 32
MAX_AGENTS = 200
MAX_NODES = 5_000

_LIBRARIES = {"amaze", "broker", "workers", "celery", "redis", "pydantic", "dotenv", "jinja2"}
_LIBRARIES |= {"langgraph", "langchain", "langchain_core", "openai", "anthropic", "ollama", "groq"}
_LIBRARIES |= {"mcp", *sys.stdlib_module_names}
_OWN_NAMES = ("graphs", "routers", "runtime", "templates", "main", "handlers")


def load(spec: Path, root: Path) -> Project:
    """Load the project, or raise a `SpecError` with every problem. Paths are relative to `root`."""
    root, report = root.resolve(), Report()
    settings = config.ProjectFile()
    if (root / config.DEFAULT_PATH).exists():
        settings = config.read(root / config.DEFAULT_PATH, str(config.DEFAULT_PATH), report)
    loader = _Loader(root, (root / spec).resolve().parent, settings, report)
    agent = loader.load([(root / spec).resolve()], None)
    if report.problems or agent is None:
        raise SpecError(report.problems)
    return Project(root, settings, agent, sorted(set(report.notes)))


@dataclass
class _Loader:
    root: Path
    spec_dir: Path
    """The folder of the top agent's spec, which may lie outside the project."""
    settings: config.ProjectFile
    report: Report
    files: int = 0
    nodes: int = 0
    folders: dict[PurePosixPath, str] = field(default_factory=dict)
    graph_ids: dict[str, str] = field(default_factory=dict)

    def load(self, stack: list[Path], parent: Agent | None) -> Agent | None:
        """Load the last file in `stack`, which lists the specs from the top agent's down."""
        self.files += 1
        source = document.read(stack[-1], paths.shown(stack[-1], self.root), self.report)
        spec = validate(AgentFile, source) if source else None
        if source is None or spec is None:
            return None
        self.nodes += len(spec.nodes)
        if self.nodes > MAX_NODES:
            source.problem(("nodes",), f"the project has over {MAX_NODES:,} nodes. Split it.")
            return None
        if not spec.nodes and not any(path[0] == "nodes" for path in source.dropped):
            source.problem(("nodes",), "the agent has no nodes. Declare one under `nodes`.")
        agent = self._new_agent(source, spec, parent)
        symbols = SymbolTable(agent)
        state.resolve(agent, symbols, self.root)
        ComponentResolver(agent, symbols, self.root, self.settings.models.chat).resolve()
        EdgeResolver(agent, symbols).resolve()
        children: dict[Path, Agent | None] = {}
        for node in agent.nodes.values():
            if node.kind == "agent" and (file := self._sub_agent_file(source, node, stack)):
                if file not in children:
                    children[file] = self.load([*stack, file], agent)
                node.agent = children[file]
                _compare_states(agent, node)
        symbols.check_packages()
        self._check_graph_id(agent)
        return agent

    def _new_agent(self, source: Document, spec: AgentFile, parent: Agent | None) -> Agent:
        graph = spec.graph
        source_dir = graph.source_dir
        if parent and "source_dir" not in graph.model_fields_set:
            source_dir = self._free_folder(Path(source.name).stem, parent)
        folder = self._folder(source, source_dir, parent)
        if not names.is_dotted(graph.state_schema):
            message = f"{graph.state_schema!r} is no class. Write it like graphs.state.AgentState."
            source.problem(("graph", "state_schema"), message)
        if parent and graph.memory.type:
            source.note(("graph", "memory"), "a sub-agent uses its parent's memory, not this.")
        _check_memory(source, graph.memory)
        database = paths.relative(graph.memory.db_path)
        if database is None or not paths.is_inside(self.root / database, self.root):
            message = f"db_path {graph.memory.db_path!r} leaves the project. Use a path inside it."
            source.problem(("graph", "memory", "db_path"), message)
        class_name = names.definition(graph.state_schema.rpartition(".")[2])
        state_class = Symbol(".".join([*folder.parts, "graphs.state"]), class_name)
        return Agent(source, spec, folder, graph.graph_id or "_".join(folder.parts), state_class)

    def _free_folder(self, stem: str, parent: Agent) -> str:
        siblings = (one.name for one in self.folders if one.parent == parent.folder)
        return names.unused(names.identifier(stem[:40]), {*_OWN_NAMES, *siblings})

    def _folder(self, source: Document, text: str, parent: Agent | None) -> PurePosixPath:
        at = ("graph", "source_dir")
        base = parent.folder if parent else PurePosixPath()
        folder = paths.relative(text)
        if folder is None or not paths.is_inside(self.root / base / folder, self.root):
            source.problem(at, f"source_dir {text!r} is no folder inside the project. Name one.")
            return base / f"agent_{self.files}"
        if not all(map(names.is_word, folder.parts)):
            better = "/".join(map(names.identifier, folder.parts))
            source.problem(at, f"Python cannot import {text!r}. Did you mean {better!r}?")
        elif folder.parts[0] in (_OWN_NAMES if parent else _LIBRARIES):
            message = f"source_dir {text!r} would hide a module of that name."
            source.problem(at, f"{message} Did you mean '{folder.parts[0]}_agent'?")
        if parent:
            own = folder.relative_to(base) if base in folder.parents else folder
            folder = base.joinpath(*map(names.identifier, own.parts))
        if folder in self.folders:
            other = self.folders[folder]
            source.problem(at, f"{other} is written to {folder} too. Set another source_dir.")
        self.folders[folder] = source.name
        return folder

    def _check_graph_id(self, agent: Agent) -> None:
        at, name = ("graph", "graph_id"), agent.graph_id
        if agent.spec.graph.graph_id is not None and (fault := names.fault(name, ".,")):
            agent.document.problem(at, f"the graph_id {name!r} {fault}.")
        if agent.has_remote_parts:
            if other := self.graph_ids.get(name):
                agent.document.problem(at, f"{other} has the graph_id {name!r} too. Change one.")
            self.graph_ids[name] = agent.document.name

    def _sub_agent_file(self, source: Document, node: Node, stack: list[Path]) -> Path | None:
        text = (node.spec.graphRef or "").replace("\\", "/")
        beside = stack[-1].parent / text
        # Specs written for AgentGraph Compiler may give the path from the project's root.
        file = next(filter(paths.is_file, [beside, self.root / text]), beside)
        if not text.isprintable():
            fault = "is no file name. Remove the control character."
        elif not (paths.is_inside(file, self.root) or paths.is_inside(file, self.spec_dir)):
            fault = "leaves the project. Move the file into it."
        elif not paths.is_file(file):
            folder = stack[-1].parent
            nearby = [*folder.glob("*.y*ml"), *folder.glob("*/*.y*ml")]
            known = [paths.shown(one, folder) for one in nearby if one != stack[-1]]
            fault = f"is no file. {suggestion(text, known, 'Give a path relative to this file.')}"
        elif (file := file.resolve()) in stack:
            cycle = (paths.shown(one, self.root) for one in [*stack[stack.index(file) :], file])
            fault = f"closes a cycle: {' -> '.join(cycle)}. Remove one reference."
        elif len(stack) > MAX_NESTING:
            fault = f"nests sub-agents over {MAX_NESTING} deep. Flatten them."
        elif self.files >= MAX_AGENTS:
            fault = f"takes the project over {MAX_AGENTS} agents. Split it."
        else:
            return file
        source.problem(("nodes", node.name, "graphRef"), f"graphRef {text!r} {fault}")
        return None


def _check_memory(source: Document, memory: Memory) -> None:
    for key, types in (("db_path", ["sqlite"]), ("url", ["redis", "postgres"])):
        if key in memory.model_fields_set and memory.type not in types:
            message = f"{key} has no effect unless the memory's type is {' or '.join(types)}."
            source.note(("graph", "memory", key), message)


def _compare_states(parent: Agent, node: Node) -> None:
    if node.agent is None:
        return
    at, shared = ("nodes", node.name), parent.shared_with(node.agent)
    if not shared:
        message = f"{node.name!r} has no shared field, so its results do not reach this graph."
        parent.document.note(at, message)
    for name in shared:
        ours, theirs = parent.fields[name].type, node.agent.fields[name].type
        if ours != theirs and not (ours.holds_messages and theirs.holds_messages):
            parent.document.note(at, f"{node.name!r} gives the field {name!r} another type.")
    for edge in parent.edges:
        if edge.key and node.name in edge.choices and edge.key not in node.agent.fields:
            parent.document.note(at, f"{node.name!r} needs a field {edge.key!r} to get its item.")
