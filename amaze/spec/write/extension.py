"""Adds to a user's module the functions that the spec has gained, and keeps each line of it."""

import ast
import symtable

from amaze.spec.render.module import Module


def extend(old: str, module: Module) -> str:
    """Raises `SyntaxError` if `old` is no Python."""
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
