"""Adds to a module that the user has edited the definitions that the spec has gained."""

import ast
import symtable
from collections.abc import Iterable


def extend(old: str, draft: str, wanted: Iterable[str]) -> str:
    """Copy from `draft` each of `wanted` that the source `old` lacks. May raise SyntaxError."""
    tree, drafted = ast.parse(old), ast.parse(draft).body
    table = symtable.symtable(old, "module", "exec")
    bound = {
        one.get_name() for one in table.get_symbols() if one.is_assigned() or one.is_imported()
    }
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    needed = set(wanted) - bound
    if not needed or any(alias.name == "*" for node in imports for alias in node.names):
        return old
    blocks: list[str] = []
    new_imports: list[str] = []
    # A definition uses only what stands above it, so one pass from the bottom finds all of that.
    for statement in reversed(drafted):
        if isinstance(statement, ast.ImportFrom):
            statement.names = [one for one in statement.names if (one.asname or one.name) in needed]
            new_imports[:0] = [ast.unparse(statement)] if statement.names else []
        elif defined_name(statement) in needed:
            needed |= {one.id for one in ast.walk(statement) if isinstance(one, ast.Name)} - bound
            first = min(
                one.lineno for one in [statement, *getattr(statement, "decorator_list", ())]
            )
            blocks.insert(0, "\n".join(draft.split("\n")[first - 1 : statement.end_lineno]))
    lines = old.removesuffix("\n").split("\n") if old else []
    heading = imports or (tree.body[:1] if ast.get_docstring(tree) else [])
    place = (heading[-1].end_lineno or 0) if heading else 0
    lines[place:place] = new_imports
    return "\n\n\n".join(["\n".join(lines), *blocks] if lines else blocks) + "\n"


def defined_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.Assign([ast.Name(name)]):
            return name
    return None
