"""Compares a module that the user owns with the spec. A compile only ever adds lines to one."""

import ast
import symtable
from collections.abc import Container, Iterator

from amaze.spec.agent import Symbol
from amaze.spec.render.module import Module


def extend(old: str, module: Module) -> str:
    """Add to the source `old` the definitions of `module` that it lacks. May raise SyntaxError."""
    tree = ast.parse(old)
    table = symtable.symtable(old, "module", "exec")
    bound = {
        one.get_name() for one in table.get_symbols() if one.is_assigned() or one.is_imported()
    }
    blocks = [block for name, block in module.definitions.items() if name not in bound]
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    if not blocks or any(alias.name == "*" for node in imports for alias in node.names):
        return old
    addition = "\n\n\n".join(blocks)
    used = {node.id for node in ast.walk(ast.parse(addition)) if isinstance(node, ast.Name)}
    needed = [symbol for symbol, name in module.imports.items() if name in used - bound]
    lines = old.removesuffix("\n").split("\n") if old else []
    if needed:
        heading = imports or (tree.body[:1] if ast.get_docstring(tree) else [])
        lines.insert((heading[-1].end_lineno or 0) if heading else 0, module.import_lines(needed))
    return "\n".join([*lines, "", "", addition, ""] if lines else [addition, ""])


def mismatches(text: str, draft: Module, chains: Container[Symbol]) -> Iterator[tuple[int, str]]:
    """Yield a line number and advice wherever `text` lags behind `draft`, the new rendering."""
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
            if all(one.endswith("graphs.state") for one in (symbol.module, node.module or "")):
                yield node.lineno, f"the state's class is now {symbol.name}. Import that here."
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef):
            name = statement.name
            if draft.definitions.get(name, "").startswith("async "):
                yield statement.lineno, f"the spec says async_fn. Make {name} an `async def`."
