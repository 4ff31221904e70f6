"""Parses the type of a state field. Only known type names pass, and the text is never evaluated."""

import ast
from dataclasses import dataclass

from amaze.spec.problems import suggestion

MAX_LENGTH = 300

MESSAGES = (
    "BaseMessage",
    "AnyMessage",
    "HumanMessage",
    "AIMessage",
    "SystemMessage",
    "ToolMessage",
)
TYPE_MODULES = {
    **dict.fromkeys(("str", "int", "float", "bool", "bytes", "object"), "builtins"),
    **dict.fromkeys(("list", "dict", "set", "frozenset", "tuple"), "builtins"),
    **dict.fromkeys(("Any", "Literal"), "typing"),
    **dict.fromkeys(("Sequence", "Mapping", "Iterable"), "collections.abc"),
    **dict.fromkeys(("datetime", "date", "timedelta"), "datetime"),
    **dict.fromkeys(MESSAGES, "langchain_core.messages"),
    "Document": "langchain_core.documents",
    "Decimal": "decimal",
    "UUID": "uuid",
    "Path": "pathlib",
}
_OLD_SPELLINGS = ("List", "Dict", "Set", "FrozenSet", "Tuple")
_LISTS = ("list", "Sequence", "Iterable")
_ARITY = {**dict.fromkeys((*_LISTS, "set", "frozenset"), 1), "dict": 2, "Mapping": 2}


@dataclass(frozen=True)
class Type:
    """A type, `name[arguments]`. A union is named `|`, and only a `Literal` has `values`."""

    name: str
    arguments: tuple["Type", ...] = ()
    values: tuple[str | int | None, ...] = ()

    @property
    def required(self) -> "Type":
        """The type without its `| None`."""
        rest = [option for option in self.arguments if option.name != "None"]
        return rest[0] if self.name == "|" and len(rest) == 1 else self

    @property
    def is_list(self) -> bool:
        return self.required.name in _LISTS

    @property
    def item(self) -> str | None:
        """For a list, the name of its items' type."""
        arguments = self.required.arguments
        return (arguments[0].name if arguments else "Any") if self.is_list else None

    @property
    def holds_messages(self) -> bool:
        return self.is_list and self.item != "dict" and not self.names().isdisjoint(MESSAGES)

    def names(self) -> set[str]:
        return {self.name}.union(*(argument.names() for argument in self.arguments))


def parse(text: str) -> tuple[Type, str | None]:
    """Return the type, and the reducer's name if `text` is `Annotated[type, reducer]`."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the type is over {MAX_LENGTH} characters long. Use `dict` or `Any`.")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise ValueError(f"{text!r} is no type. Write one such as str or list[str].") from None
    match tree:
        case ast.Subscript(head, ast.Tuple([inner, reducer])) if _name(head) == "Annotated":
            return _convert(inner), ast.unparse(reducer)
    return _convert(tree), None


def _name(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("typing.").removeprefix("datetime.")


def _convert(node: ast.expr) -> Type:
    match node:
        case ast.Constant(None):
            return Type("None")
        case ast.Name() | ast.Attribute() if _name(node) != "Literal":
            return Type(_known(_name(node)))
        case ast.BinOp(left, ast.BitOr(), right):
            return _union([_convert(left), _convert(right)])
        case ast.Subscript(head, ast.Tuple(items)) if items:
            return _generic(_name(head), items)
        case ast.Subscript(head, item):
            return _generic(_name(head), [item])
    raise ValueError(f"{ast.unparse(node)!r} is no type. Write one such as str or list[str].")


def _known(name: str) -> str:
    if name in _OLD_SPELLINGS:
        return name.lower()
    if name not in TYPE_MODULES:
        advice = suggestion(name, TYPE_MODULES, "Use `Any` for a class of your own.")
        raise ValueError(f"unknown type {name!r}. {advice}")
    return name


def _generic(head: str, items: list[ast.expr]) -> Type:
    if head in ("Optional", "Union"):
        return _union([*map(_convert, items), *[Type("None")] * (head == "Optional")])
    name = _known(head)
    if name == "Literal":
        return Type(name, values=tuple(map(_literal, items)))
    if name == "tuple" and len(items) == 2 and ast.unparse(items[1]) == "...":
        return Type(name, (_convert(items[0]), Type("...")))
    if name != "tuple" and len(items) != _ARITY.get(name):
        raise ValueError(f"{head} takes {_ARITY.get(name, 0)} type(s) in brackets. Correct that.")
    return Type(name, tuple(map(_convert, items)))


def _literal(node: ast.expr) -> str | int | None:
    match node:
        case ast.Constant(str() | int() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as number)):
            return -number
    raise ValueError("Literal takes whole numbers and quoted text, as in Literal['a', 'b'].")


def _union(options: list[Type]) -> Type:
    flat = [part for one in options for part in (one.arguments if one.name == "|" else [one])]
    unique = sorted(dict.fromkeys(flat), key=lambda option: option.name == "None")
    return Type("|", tuple(unique)) if unique[1:] else unique[0]
