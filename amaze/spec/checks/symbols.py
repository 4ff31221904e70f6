"""Gives each node, chain, tool, router and reducer its module and its Python name."""

from amaze.spec import names
from amaze.spec.agent import Agent, Symbol
from amaze.spec.parse.document import Key

_COMPILER_MODULES = (
    *("main", "handlers", "runtime"),
    *("graphs.graph", "graphs.state", "graphs.prebuilt", "graphs.servers", "graphs.retriever"),
    *("graphs.remote_tools", "graphs.durable"),
)


class SymbolTable:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._modules: dict[str, tuple[str, tuple[Key, ...]]] = {}
        self._taken: set[Symbol] = set()
        self._defaults: set[str] = set()

    def place(
        self, kind: str, name: str, module: str | None, function: str | None, at: tuple[Key, ...]
    ) -> Symbol:
        """Choose a definition's module and name: those that the spec gives, or defaults."""
        problem = self._agent.document.problem
        function_key = "runnable" if kind == "chain" else "function"
        if module is not None and not names.is_dotted(module):
            message = f"{module!r} is no module inside the project. Write a dotted name, such as"
            problem((*at, "module"), f"{message} graphs.{kind}s.{names.identifier(name)}.")
            module = None
        if function is not None and not names.is_word(function):
            message = f"{function!r} is no Python name. Use letters, digits and underscores."
            problem((*at, function_key), message)
            function = None
        path = self._own(module) if module else self._default_module(kind, name)
        symbol = Symbol(f"{self._agent.package}.{path}", names.definition(function or name))
        self._claim(kind, path, (*at, "module"))
        # Nodes or routers may share a function only if the spec names it under `function`.
        if symbol in self._taken and (kind in ("chain", "tool") or not function):
            problem(at, f"{path} has a {symbol.name} already. Set another {function_key!r}.")
        self._taken.add(symbol)
        return symbol

    def check_packages(self) -> None:
        """Report each module that has the name of a package, as Python could import only one."""
        depth = len(self._agent.folder.parts)
        folders = {".".join(one.folder.parts[depth:]) for one in self._agent.all_agents()[1:]}
        packages = {"graphs"} | {
            path.rsplit(".", cut)[0]
            for path in [*self._modules, *folders]
            for cut in range(1, path.count(".") + 1)
        }
        for path, (_, at) in self._modules.items():
            if path in packages or any(f"{path}.".startswith(f"{one}.") for one in folders):
                message = f"the module {path} clashes with a package or a sub-agent. Rename it."
                self._agent.document.problem(at, message)

    def _own(self, module: str) -> str:
        parts = module.removeprefix(f"{self._agent.package}.").split(".")
        return ".".join(map(names.identifier, parts))

    def _default_module(self, kind: str, name: str) -> str:
        package = "routers" if kind == "router" else f"graphs.{kind}s"
        # Names are compared in lower case, as some file systems ignore case.
        wanted = f"{package}.{names.identifier(name)}"
        path = names.unused(wanted.lower(), self._defaults)
        self._defaults.add(path)
        return wanted if path == wanted.lower() else path

    def _claim(self, kind: str, path: str, at: tuple[Key, ...]) -> None:
        problem = self._agent.document.problem
        other, _ = self._modules.setdefault(path, (kind, at))
        if any(f"{path}.".startswith(f"{own}.") for own in _COMPILER_MODULES):
            problem(at, f"the compiler writes {path} itself. Choose another module.")
        elif other != kind and {other, kind} != {"node", "router"}:
            problem(at, f"{path} holds a {other} already. Give this {kind} a module of its own.")
