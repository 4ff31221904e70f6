"""Checks the state's fields and their reducers, and adds the fields that edges need."""

from pathlib import Path

from pydantic import BaseModel

from amaze.spec import names, paths
from amaze.spec.agent import ADD, ADD_MESSAGES, Agent, Field, Symbol
from amaze.spec.checks.symbols import SymbolTable
from amaze.spec.parse import annotations
from amaze.spec.parse.annotations import Type
from amaze.spec.parse.document import Key
from amaze.spec.problems import suggestion

RESERVED = {"checkpoint_id", "checkpoint_ns", "checkpoint_map", "configurable"}
"""LangGraph refuses these as the names of fields and nodes."""

_REDUCERS = {
    "add": ADD,
    "operator.add": ADD,
    "operator.or_": Symbol("operator", "or_"),
    "add_messages": ADD_MESSAGES,
    "langgraph.graph.add_messages": ADD_MESSAGES,
    "langgraph.graph.message.add_messages": ADD_MESSAGES,
}
_CONVERSATION = Type("list", (Type("BaseMessage"),))


def resolve(agent: Agent, symbols: SymbolTable, root: Path) -> None:
    graph = agent.spec.graph
    for name, declared in graph.state_fields.items():
        at = ("graph", "state_fields", name)
        try:
            kind, annotated = annotations.parse(declared.type)
        except ValueError as error:
            agent.document.problem(at, f"field {name!r}: {error}")
            kind, annotated = Type("Any"), None
        agent.fields[name] = field = Field(name, kind)
        if reducer := declared.reducer or annotated:
            field.reducer = _reducer(agent, symbols, root, reducer, (*at, "reducer"))
        elif kind.holds_messages:
            field.reducer = ADD_MESSAGES
    if not agent.fields:
        agent.fields["messages"] = Field("messages", _CONVERSATION, ADD_MESSAGES)
    types = set().union(*(field.type.names() for field in agent.fields.values()))
    for name in graph.state_fields:
        check_name(agent, name, ("graph", "state_fields", name), types)
    for index, name in enumerate(graph.shared_fields or ()):
        require(agent, name, ("graph", "shared_fields", index), "shared_fields")


def check_name(agent: Agent, name: str, at: tuple[Key, ...], types: set[str]) -> None:
    # In a pydantic class, a field's default shadows any type or function of the same name.
    hidden = {*types, "Annotated", "Field", "list", "dict", "set", "str", "add", "add_messages"}
    if names.identifier(name) != name or name.startswith("_") or not names.is_word(name):
        better = names.identifier(name.lstrip("_")[: names.MAX_LENGTH - 1])
        agent.document.problem(at, f"{name!r} cannot name a field. Did you mean {better!r}?")
    elif name in RESERVED or (agent.is_pydantic and (hasattr(BaseModel, name) or name in hidden)):
        agent.document.problem(at, f"the field name {name!r} is reserved. Use '{name}_'.")


def require(agent: Agent, name: str, at: tuple[Key, ...], user: str) -> Field | None:
    """Return the field `name`, or report that `user`, a part of the spec, names an unknown one."""
    if name not in agent.fields and ("graph", "state_fields", name) not in agent.document.dropped:
        advice = suggestion(name, agent.fields, "Add it to graph.state_fields.")
        agent.document.problem(at, f"{user} names the unknown field {name!r}. {advice}")
    return agent.fields.get(name)


def imply(agent: Agent, name: str, kind: Type, at: tuple[Key, ...], user: str) -> Field | None:
    """Like `require`, but first adds the field if the spec declares no state fields at all."""
    if not agent.spec.graph.state_fields and name not in agent.fields:
        check_name(agent, name, at, {"BaseMessage"})
        agent.fields[name] = Field(name, kind)
    return require(agent, name, at, user)


def conversation(agent: Agent, at: tuple[Key, ...]) -> str:
    """The field in which a tool loop keeps its messages, added if there is none."""
    if agent.messages:
        return agent.messages
    field = agent.fields.setdefault("messages", Field("messages", _CONVERSATION))
    if field.type.holds_messages or field.type.item == "Any":
        field.reducer = ADD_MESSAGES
    else:
        message = "a tool_loop keeps messages in 'messages'. Make its type list[BaseMessage]."
        agent.document.problem(at, message)
    return "messages"


def _reducer(
    agent: Agent, symbols: SymbolTable, root: Path, text: str, at: tuple[Key, ...]
) -> Symbol | None:
    if text in _REDUCERS:
        return _REDUCERS[text]
    module, _, function = text.rpartition(".")
    if not module or not names.is_dotted(text) or module == "operator":
        advice = "Use add, add_messages or a dotted path such as graphs.reducers.merge."
        agent.document.problem(
            at, f"unknown reducer {text!r}. {suggestion(text, _REDUCERS, advice)}"
        )
        return None
    is_plain = all(names.identifier(part) == part for part in text.split("."))
    beside = root.joinpath(*module.split(".")).with_suffix(".py")
    if is_plain and paths.is_file(beside) and not module.startswith(f"{agent.package}."):
        return Symbol(module, function)
    return symbols.place("reducer", function, module, function, at)
