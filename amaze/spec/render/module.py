"""Builds the text of a Python module, with its imports collected and sorted as ruff sorts them."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import PurePosixPath

from amaze.spec import names
from amaze.spec.agent import Symbol
from amaze.spec.render import text
from amaze.spec.render.wrapping import wrap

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
        self.definitions: dict[str, str] = {}
        self.plain_imports: set[str] = set()
        self._taken = {*_LOCALS, *defines}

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

    def add(self, *lines: str, defines: str | None = None) -> None:
        """Add a block. Each line is a statement, a comment or a docstring."""
        is_prose = re.compile(r'\s*(#|""")').match
        block = "\n".join(line if is_prose(line) else wrap(line) for line in lines)
        self.blocks.append(block)
        if defines:
            self.definitions[defines] = block

    def import_lines(self, symbols: Iterable[Symbol]) -> str:
        groups: dict[tuple[str, str], list[Symbol]] = defaultdict(list)
        for symbol in sorted(symbols, key=lambda one: _member_order(one.name)):
            is_renamed = self.imports[symbol] != symbol.name
            groups[self._spelling(symbol.module), symbol.name * is_renamed].append(symbol)
        statements = sorted(
            (self._module_order(module), _member_order(members[0].name), module, members)
            for (module, _), members in groups.items()
        )
        return "\n\n".join(
            "\n".join(self._statement(module, members) for _, _, module, members in section)
            for _, section in groupby(statements, key=lambda statement: statement[0][0])
        )

    def render(self) -> str:
        result, was_definition = text.docstring(self.summary, ""), False
        imports = "".join(f"import {module}\n" for module in sorted(self.plain_imports))
        for block in filter(None, [imports + self.import_lines(self.imports), *self.blocks]):
            is_definition = block.startswith(("def ", "async def ", "class ", "@"))
            result += ("\n\n\n" if is_definition or was_definition else "\n\n") + block
            was_definition = is_definition
        return f"{result}\n"

    def _statement(self, module: str, members: list[Symbol]) -> str:
        items = [
            one.name if self.imports[one] == one.name else f"{one.name} as {self.imports[one]}"
            for one in members
        ]
        line = f"from {module} import {', '.join(items)}"
        if wrap(line) == line:
            return line
        return "\n".join([f"from {module} import (", *(f"    {item}," for item in items), ")"])

    def _spelling(self, module: str) -> str:
        """The path to import `module` by: relative, if the package has a name like my-agent."""
        is_importable = all(names.identifier(part) == part for part in self.package.split("."))
        if is_importable or not module.startswith(f"{self.package}."):
            return module
        levels = self.name.removeprefix(self.package).count(".")
        return "." * levels + module.removeprefix(f"{self.package}.")

    def _module_order(self, module: str) -> tuple[int, list[tuple[int, str]], str]:
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names:
            section = 0
        elif top in ("amaze", "pydantic", "langgraph", "langchain_core"):
            section = 1
        else:
            section = 2 if top else 3
        return section, _natural(module.lower()), module


def _member_order(name: str) -> tuple[int, list[tuple[int, str]], str]:
    kind = 0 if name.isupper() and name[1:] else 1 if name[0].isupper() else 2
    return kind, _natural(name.lower()), name


def _natural(word: str) -> list[tuple[int, str]]:
    """Orders `step_2` before `step_10`."""
    return [
        (ord("0") + (part[0] != "0"), part if part[0] == "0" else part.zfill(70))
        if part[0] in "0123456789"
        else (ord(part), "")
        for part in re.findall("[0-9]+|.", word)
    ]
