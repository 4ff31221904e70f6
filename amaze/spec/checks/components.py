"""Checks a spec's tools, chains and nodes, and adds them to the `Agent`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from amaze.spec import names
from amaze.spec.agent import END, FINISH, START, Agent, Chain, Node, Symbol, Tool
from amaze.spec.checks import prompts, state
from amaze.spec.checks.symbols import SymbolTable
from amaze.spec.parse import schema
from amaze.spec.parse.annotations import Type
from amaze.spec.parse.config import Chat
from amaze.spec.parse.document import Key
from amaze.spec.problems import suggestion

T = TypeVar("T")


def prebuilt(agent: Agent, name: str) -> Symbol:
    """A free name in graphs/prebuilt.py, which defines the tool nodes and sub-agent nodes."""
    module = f"{agent.package}.graphs.prebuilt"
    taken = {node.symbol.name for node in agent.nodes.values() if node.symbol.module == module}
    return Symbol(module, names.unused(names.definition(name), taken))


class ComponentResolver:
    def __init__(self, agent: Agent, symbols: SymbolTable, root: Path, chat: Chat) -> None:
        self._agent = agent
        self._document = agent.document
        self._symbols = symbols
        self._root = root
        self._chat = chat
        self._tool_nodes = {e.tool_node for e in agent.spec.edges if e.type == "tool_loop"}

    def resolve(self) -> None:
        agent = self._agent
        for name, tool in agent.spec.tools.items():
            at = self._named("tool", name, "|:," if tool.remote else "")
            symbol = self._symbols.place("tool", name, tool.module, tool.function, at)
            agent.tools[name] = Tool(name, symbol, tool)
            self._check_server(tool, at)
            self._check_remote(name, tool, (*at, "remote"))
        for name, chain in agent.spec.chains.items():
            agent.chains[name] = self._chain(name, chain)
        for name, node in agent.spec.nodes.items():
            agent.nodes[name] = self._node(name, node)
        self._check_retriever()

    def _check_retriever(self) -> None:
        if (block := self._agent.spec.retriever) is None:
            return
        for key in block.model_extra or ():
            advice = suggestion(key, schema.Retriever.model_fields)
            message = f"unknown key {key!r} in retriever has no effect. {advice}"
            self._document.note(("retriever", key), message)
        if not any(node.kind == "retriever" for node in self._agent.nodes.values()):
            message = "no node uses this block. Give one `type: retriever`."
            self._document.note(("retriever",), message)

    def _check_remote(self, name: str, tool: schema.Tool, at: tuple[Key, ...]) -> None:
        node = self._agent.spec.nodes.get(name)
        if tool.remote and tool.source == "mcp":
            message = "an MCP tool runs on its server already. To reach that from a worker, put"
            self._document.problem(at, f"{message} `remote` on the tool node.")
        elif tool.remote and node and node.remote:
            message = f"the remote node {name!r} has the queue that this tool needs. Rename one."
            self._document.problem(at, message)

    def _check_server(self, tool: schema.Tool, at: tuple[Key, ...]) -> None:
        given, problem = tool.model_fields_set, self._document.problem
        for key in sorted(given & {"server_url", "command"}):
            if tool.source != "mcp":
                problem((*at, key), f"{key} needs `source: mcp`.")
        if tool.command is None:
            for key in sorted(given & {"args", "env"}):
                problem((*at, key), f"{key} belongs to a `command`. Add one, or remove {key}.")
        elif "server_url" in given:
            problem((*at, "command"), "an MCP server has a command or a server_url. Keep only one.")
        elif not tool.command_line:
            message = f"{tool.command!r} is no command. Name a program, and list the rest in args."
            problem((*at, "command"), message)

    def _named(self, kind: str, name: str, forbidden: str = "") -> tuple[Key, ...]:
        at = (f"{kind}s", name)
        if fault := names.fault(name, forbidden):
            self._document.problem(at, f"the {kind} name {name!r} {fault}.")
        return at

    def _look_up(
        self, kind: str, wanted: list[str], known: Mapping[str, T], at: tuple[Key, ...]
    ) -> list[T]:
        for index, name in enumerate(wanted):
            if name not in known and (f"{kind}s", name) not in self._document.dropped:
                advice = suggestion(name, known, f"Declare it under `{kind}s`.")
                self._document.problem(
                    (*at, f"{kind}s", index), f"unknown {kind} {name!r}. {advice}"
                )
        return [known[name] for name in dict.fromkeys(wanted) if name in known]

    def _chain(self, name: str, spec: schema.Chain) -> Chain:
        agent, at = self._agent, self._named("chain", name)
        symbol = self._symbols.place("chain", name, spec.module, spec.runnable, at)
        draft = prompts.draft(agent, spec.description)
        stem = symbol.module.removeprefix(f"{agent.package}.").removeprefix("graphs.chains.")
        stem = stem if stem == symbol.name else f"{stem}.{symbol.name}"
        prompt = prompts.resolve(agent, self._root, spec.prompt, stem, draft, (*at, "prompt"))
        tools = self._look_up("tool", spec.tools, agent.tools, at)
        return Chain(symbol, spec.description, *self._model(spec), prompt, tools)

    def _model(self, spec: schema.Chain | schema.Node) -> tuple[str, str, float]:
        temperature = self._chat.temperature if spec.temperature is None else spec.temperature
        return *self._chat.choose(spec.provider, spec.llm), temperature

    def _node(self, name: str, spec: schema.Node) -> Node:
        agent, at = self._agent, self._named("node", name, "|:," if spec.remote else "|:")
        if name in (START, END, *state.RESERVED) or (name[:2] == "__" and name[2:]):
            self._document.problem(at, f"the node name {name!r} is reserved. Choose another.")
        chains = self._look_up("chain", spec.chains, agent.chains, at)
        if spec.graphRef is not None:
            self._ignore(
                spec, at, {"description", "remote", "defer", "graphRef"}, "a graphRef node"
            )
            return Node(name, "agent", prebuilt(agent, name), spec)
        if name in self._tool_nodes and not (spec.module or spec.function or chains):
            self._ignore(spec, at, {"description", "remote", "defer"}, "a tool node")
            return Node(name, "tools", prebuilt(agent, name), spec)
        symbol = self._symbols.place("node", name, spec.module, spec.function, at)
        node = Node(name, spec.type, symbol, spec, chains)
        if spec.type == "supervisor":
            node.chains = [self._supervisor(node, at)]
            return node
        unused = {"provider", "llm", "temperature", "system_prompt"}
        if not any(e.type == "supervisor_route" and name in e.start for e in agent.spec.edges):
            unused |= {"routes_to", "route_field"}
        self._ignore(spec, at, spec.model_fields_set - unused, "a node that is no supervisor")
        if agent.spec.retriever and name in ("retrieve", "retriever") and not chains:
            node.kind = "retriever"
        if node.kind == "retriever":
            self._ignore(spec, at, spec.model_fields_set - {"chains"}, "a retriever")
        self._check_output(node, (*at, "output"))
        return node

    def _ignore(self, spec: schema.Node, at: tuple[Key, ...], used: set[str], what: str) -> None:
        for key in sorted(spec.model_fields_set - used):
            self._document.note((*at, key), f"{key} has no effect on {what}.")

    def _supervisor(self, node: Node, at: tuple[Key, ...]) -> Chain:
        agent, spec = self._agent, node.spec
        self._ignore(spec, at, spec.model_fields_set - {"chains", "output"}, "a supervisor")
        user = f"the supervisor {node.name!r}"
        field = state.imply(agent, spec.route_field, Type("str"), (*at, "route_field"), user)
        if field and not (field.takes_text or field.type.required.name == "Literal"):
            message = f"{user} writes a name to {field.name!r}. Make that field a str."
            self._document.problem((*at, "route_field"), message)
        if FINISH in spec.routes_to and FINISH in agent.spec.nodes:
            message = f"a supervisor answers {FINISH} to stop. Rename the node {FINISH!r}."
            self._document.problem((*at, "routes_to"), message)
        symbol = self._symbols.place("chain", f"{node.name}_choice", None, None, at)
        stem = symbol.module.rpartition(".")[2]
        prompt = prompts.resolve(
            agent, self._root, spec.system_prompt, stem, prompts.SUPERVISOR, (*at, "system_prompt")
        )
        return Chain(symbol, spec.description, *self._model(spec), prompt)

    def _check_output(self, node: Node, at: tuple[Key, ...]) -> None:
        if node.spec.output is None:
            return
        field = state.require(self._agent, node.spec.output, at, "output")
        if not field or field.takes_text:
            return
        retrieves = node.kind == "retriever"
        if not (field.type.item == "Document" if retrieves else field.name == self._agent.messages):
            message = f"{field.name!r} cannot hold this node's result. Use a str or a list[str]."
            self._document.problem(at, message)
