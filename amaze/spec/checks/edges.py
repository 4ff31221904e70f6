"""Checks a spec's edges, adds the edges that they imply, and finds unreachable nodes."""

from dataclasses import replace

from amaze.spec import names
from amaze.spec.agent import END, FINISH, START, Agent, Edge, Node, Symbol
from amaze.spec.checks import branches, components, state
from amaze.spec.checks.symbols import SymbolTable
from amaze.spec.flow import ControlFlow
from amaze.spec.parse import schema
from amaze.spec.parse.annotations import Type
from amaze.spec.parse.document import Key
from amaze.spec.problems import closest, suggestion

_KEYS = {
    "standard": set(),
    "conditional": {"router", "mappings"},
    "supervisor_route": {"routes_to"},
    "tool_loop": {"tool_node"},
    "fan_out": {"target", "field", "key"},
}
_NOT_LISTS = ("str", "int", "float", "bool")


class EdgeResolver:
    def __init__(self, agent: Agent, symbols: SymbolTable) -> None:
        self._agent = agent
        self._document = agent.document
        self._symbols = symbols
        self._routers: dict[tuple[str | None, str], Symbol] = {}
        self._tool_nodes: set[str] = set()
        self._has_all_edges = not any(path[0] == "edges" for path in agent.document.dropped)

    def resolve(self) -> None:
        agent = self._agent
        for index, spec in enumerate(agent.spec.edges):
            self._add(spec, ("edges", index))
        self._add_implied()
        if not self._has_all_edges or not agent.nodes:
            return
        flow = ControlFlow(agent.edges)
        reached = flow.reachable([START])
        for name in agent.spec.nodes:
            if name not in reached:
                message = f"node {name!r} is unreachable from START. Add an edge, or remove it."
                self._document.problem(("nodes", name), message)
        called = [tool for one in agent.nodes.values() if one.kind == "tools" for tool in one.tools]
        for tool in agent.remote_tools:
            if tool not in called:
                message = "no tool_loop edge's own node calls this tool. To run it on a worker,"
                advice = "call its proxy in graphs/remote_tools.py."
                self._document.note(("tools", tool.name, "remote"), f"{message} {advice}")
        loops = {edge.start for edge in agent.edges if edge.type in ("tool_loop", "conditional")}
        for name, node in agent.nodes.items():
            if name not in loops and any(chain.tools for chain in node.chains):
                message = f"nothing runs the tools that {name!r} asks for. Add a tool_loop edge."
                self._document.note(("nodes", name), message)
        if not self._document.report.problems:
            branches.check(agent)

    def _node(self, name: str, at: tuple[Key, ...], also: str | None) -> str:
        """Check that `name` is a node or `also`. A typo is corrected, to avoid follow-up errors."""
        if name in self._agent.nodes or name == also:
            return name
        known = [*self._agent.nodes, *filter(None, [also])]
        if name in (START, END):
            self._document.problem(at, f"{name} cannot stand here. Name a node.")
        elif ("nodes", name) not in self._document.dropped:
            advice = suggestion(name, known, "Declare it under `nodes`.")
            self._document.problem(at, f"unknown node {name!r}. {advice}")
        return closest(name, known) or name

    def _add(self, spec: schema.Edge, at: tuple[Key, ...]) -> None:
        if not self._has_its_keys(spec, at):
            self._has_all_edges = False
            return
        also = None if spec.type == "tool_loop" or spec.start[1:] else START
        starts = [self._node(one, (*at, "start", n), also) for n, one in enumerate(spec.start)]
        start, *others = dict.fromkeys(starts)
        end = self._node(spec.end or spec.to or END, (*at, "end" if spec.end else "to"), END)
        edge = Edge(spec.type, start, end, pauses=spec.interrupt_before)
        edge.joins = (start, *others) if others else ()
        if edge.pauses and end == END:
            edge.pauses = False
            self._document.note(
                (*at, "interrupt_before"), "only a node in `end` can be waited for."
            )
        self._agent.edges += [edge, *(replace(edge, start=other) for other in others)]
        if spec.type == "conditional":
            self._conditional(edge, spec, at)
        elif spec.type == "supervisor_route":
            self._supervisor_route(edge, spec.routes_to, at)
        elif spec.type == "tool_loop":
            self._tool_loop(edge, spec, at)
        elif spec.type == "fan_out":
            self._fan_out(edge, spec, at)

    def _has_its_keys(self, spec: schema.Edge, at: tuple[Key, ...]) -> bool:
        faults = [
            (key, f"{key!r} belongs to a {kind} edge. Set `type: {kind}`, or remove it.")
            for kind, keys in _KEYS.items()
            for key in sorted(keys & spec.model_fields_set)
            if kind != spec.type
        ]
        needed: dict[str, dict[str, object]] = {
            "standard": {"end": spec.end or spec.to},
            "conditional": {"mappings": spec.mappings},
            "fan_out": {"target": spec.target, "field": spec.field},
        }
        if not faults:
            lacking = [key for key, value in needed.get(spec.type, {}).items() if not value]
            faults = [(key, f"a {spec.type} edge needs {key!r}. Add it.") for key in lacking]
        if spec.start[1:] and spec.type != "standard":
            advice = "Join them in a node of their own, and start there."
            faults.append(("start", f"only a standard edge can wait for several nodes. {advice}"))
        if spec.end and spec.to and spec.end != spec.to:
            faults.append(("to", "'to' is another spelling of 'end'. Keep only one."))
        for key, message in faults:
            self._document.problem((*at, key), message)
        return not faults

    def _conditional(self, edge: Edge, spec: schema.Edge, at: tuple[Key, ...]) -> None:
        for label, target in spec.mappings.items():
            edge.choices[label] = self._node(target, (*at, "mappings", label), END)
        if edge.end != END and edge.end not in edge.choices.values():
            message = f"a conditional edge goes only to its mappings. List {edge.end!r} there."
            self._document.note((*at, "end"), message)
        router = spec.router or schema.Router()
        name = router.function or names.identifier(f"route_{edge.start}".lower())
        if not router.function:
            name = names.unused(name, {function for _, function in self._routers})
        if (router.module, name) not in self._routers:
            self._routers[router.module, name] = self._symbols.place(
                "router", name, router.module, router.function, (*at, "router")
            )
        edge.router = self._routers[router.module, name]
        for other in self._agent.edges[:-1]:
            if (other.start, other.router) == (edge.start, edge.router):
                self._document.problem(at, f"{name} routes from here twice. Merge the mappings.")

    def _supervisor_route(self, edge: Edge, routes: list[str], at: tuple[Key, ...]) -> None:
        node = self._agent.spec.nodes.get(edge.start, schema.Node())
        targets = self._routes(routes, at) + self._routes(node.routes_to, ("nodes", edge.start))
        edge.choices = {target: target for target in targets}
        if not edge.choices:
            self._document.problem(at, "a supervisor_route edge needs 'routes_to'. Add it.")
        edge.state_field = node.route_field
        if node.type != "supervisor":
            state.imply(self._agent, node.route_field, Type("str"), at, "supervisor_route")

    def _routes(self, listed: list[str], at: tuple[Key, ...]) -> list[str]:
        """The nodes in a `routes_to` list, less END and FINISH, which every supervisor may pick."""
        targets = [
            self._node(route, (*at, "routes_to", index), END)
            for index, route in enumerate(listed)
            if route != FINISH or route in self._agent.nodes
        ]
        return [target for target in targets if target != END]

    def _tool_loop(self, edge: Edge, spec: schema.Edge, at: tuple[Key, ...]) -> None:
        agent, name = self._agent, spec.tool_node
        if names.fault(name, "|:,") or name in (START, END, edge.start, *state.RESERVED):
            self._document.problem((*at, "tool_node"), f"{name!r} cannot name the tool node.")
        options = agent.spec.nodes.get(name, schema.Node())
        # A tool node has an edge back to its caller, so two tool loops cannot share the node.
        if name in self._tool_nodes:
            name = names.unused(f"{edge.start}_{name}", agent.nodes)
        self._tool_nodes.add(name)
        if name not in agent.nodes:
            agent.nodes[name] = Node(name, "tools", components.prebuilt(agent, name), options)
        chains = agent.nodes[edge.start].chains if edge.start in agent.nodes else []
        bound = {tool.name: tool for chain in chains for tool in chain.tools}
        if chains and not bound:
            self._document.note(at, f"no chain of {edge.start!r} has `tools`, so none is called.")
        agent.nodes[name].tools = list((bound or agent.tools).values())
        edge.choices[name] = name
        edge.state_field = state.conversation(agent, at)
        agent.edges.append(Edge("standard", name, edge.start))

    def _fan_out(self, edge: Edge, spec: schema.Edge, at: tuple[Key, ...]) -> None:
        target = self._node(spec.target or "", (*at, "target"), None)
        edge.choices[target] = target
        edge.state_field, edge.key = spec.field or "", spec.key
        field = state.imply(self._agent, edge.state_field, Type("list"), (*at, "field"), "fan_out")
        if field and field.type.required.name in _NOT_LISTS:
            message = f"fan_out needs a list, and {field.name!r} is none. Change its type."
            self._document.problem((*at, "field"), message)
        if fault := names.fault(spec.key):
            self._document.problem((*at, "key"), f"the key {spec.key!r} {fault}.")

    def _add_implied(self) -> None:
        agent = self._agent
        starts = {edge.start for edge in agent.edges}
        routed = {edge.start for edge in agent.edges if edge.type == "supervisor_route"}
        for name, node in agent.nodes.items():
            if node.kind != "supervisor" or name in routed:
                continue
            if not self._routes(node.spec.routes_to, ("nodes", name)):
                self._document.problem(("nodes", name), "a supervisor needs 'routes_to'. Add it.")
            elif name not in starts:
                agent.edges.append(Edge("supervisor_route", name))
                self._supervisor_route(agent.edges[-1], [], ("nodes", name))
        starts = {edge.start for edge in agent.edges}
        for edge in [e for e in agent.edges if e.type in ("supervisor_route", "fan_out")]:
            for target in edge.choices:
                # A target with edges of its own, such as back to the supervisor, needs no more.
                if target not in starts and target != edge.end:
                    agent.edges.append(Edge("standard", target, edge.end))
        starts = {edge.start for edge in agent.edges}
        if START not in starts and agent.nodes and self._has_all_edges:
            first = agent.edges[0].start if agent.edges else next(iter(agent.nodes))
            agent.edges.insert(0, Edge("standard", START, first))
            self._document.note(("edges",), f"no edge leaves START, so runs begin at {first!r}.")
        agent.edges += [Edge("standard", name) for name in agent.nodes if name not in starts]
