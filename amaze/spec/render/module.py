"""Builds the text of a Python module, and collects its imports."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from amaze.spec import names
from amaze.spec.agent import Symbol
from amaze.spec.render import text

_LOCALS = {"state", "reply", "replies", "item", "items", "builder", "route", "found", "chain"}
_LOCALS |= {"dict", "list", "str"}


class Module:
    def __init__(self, name: str, package: str, summary: str, defines: Iterable[str] = ()) -> None:
        """`name` is the module's dotted path, and `package` is the top agent's package."""
        self.name = name
        self.package = package
        self.summary = summary
        self.imports: dict[Symbol, str] = {}
        self.blocks: list[str] = []
        self.plain_imports: set[str] = set()
        self.defines = list(defines)
        self._taken = {*_LOCALS, *self.defines}

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(f"{self.name.replace('.', '/')}.py")

    def use(self, module: str, name: str, alias: str | None = None) -> str:
        """Import `name`, and return its name in this module: `alias`, if `name` is taken."""
        symbol = Symbol(module, name)
        if module == "builtins":
            return name
        if symbol not in self.imports:
            wanted = (alias or f"{name.rstrip('_')}_") if name in self._taken else name
            self.imports[symbol] = self.reserve(wanted)
        return self.imports[symbol]

    def runtime(self, module: str, name: str) -> str:
        return self.use(f"{self.package}.runtime.{module}", name)

    def reserve(self, name: str) -> str:
        """Take an identifier close to `name` that nothing else in the module uses."""
        self._taken.add(free := names.unused(names.identifier(name), self._taken))
        return free

    def add(self, *lines: str) -> None:
        self.blocks.append("\n".join(lines))

    def render(self) -> str:
        """The module's source, before it is formatted."""
        imports = [f"import {module}" for module in self.plain_imports]
        for symbol, name in self.imports.items():
            alias = "" if name == symbol.name else f" as {name}"
            imports.append(f"from {self._spelling(symbol.module)} import {symbol.name}{alias}")
        return "\n\n".join([text.docstring(self.summary, ""), "\n".join(imports), *self.blocks])

    def _spelling(self, module: str) -> str:
        """The path to import `module` by: relative, if the package has a name like my-agent."""
        is_importable = all(names.identifier(part) == part for part in self.package.split("."))
        if is_importable or not module.startswith(f"{self.package}."):
            return module
        levels = self.name.removeprefix(self.package).count(".")
        return "." * levels + module.removeprefix(f"{self.package}.")
