"""Finds where the spec has moved on from a user's module, which a compile may not rewrite."""

import ast
from collections.abc import Container, Iterator

from amaze.spec.agent import Symbol
from amaze.spec.render.module import Module


def advice(text: str, draft: Module, chains: Container[Symbol]) -> Iterator[tuple[int, str]]:
    """Yield a line of `text` and what to change there. `draft` is what would be written now."""
    tree = ast.parse(text)
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    mentioned = {alias.name for node in imports for alias in node.names}
    mentioned |= {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for symbol in draft.imports:
        if symbol.name in mentioned:
            continue
        if symbol in chains:
            yield 1, f"the spec lists the chain {symbol.name}. Call it here."
        for node in imports:
            if _is_state(symbol.module) and _is_state(node.module or ""):
                yield node.lineno, f"the state's class is now {symbol.name}. Import that here."
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef):
            name = statement.name
            if draft.definitions.get(name, "").startswith("async "):
                yield statement.lineno, f"the spec says async_fn. Make {name} an `async def`."


def _is_state(module: str) -> bool:
    return module.endswith("graphs.state")
