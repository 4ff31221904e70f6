"""Finds the prompt of a chain or a supervisor, or drafts one."""

import re
from pathlib import Path, PurePosixPath

import jinja2
from jinja2 import meta

from amaze.spec import paths
from amaze.spec.agent import FINISH, Agent, Prompt
from amaze.spec.parse.document import MAX_BYTES, Key
from amaze.spec.problems import Note, Problem, suggestion

_SUFFIXES = (".prompt", ".txt", ".md", ".j2", ".jinja")
_ALWAYS_SET = ("input", "question", "routes_to", "agent_descriptions")

SUPERVISOR = f"""\
You direct these agents:
{{% for agent in routes_to %}}
- {{{{ agent }}}}: {{{{ agent_descriptions[agent] }}}}
{{% endfor %}}

Choose the one that should act next. Choose {FINISH} once the request has been answered.
"""


def draft(agent: Agent, description: str) -> str:
    """A starting prompt: the chain's description, then each state field that has a value."""
    task = description.strip() or "You are a helpful assistant. Answer briefly."
    task = re.sub(r"\{[{%#]?", lambda brace: f'{{{{ "{brace[0]}" }}}}', task)
    routes = {node.route_field for node in agent.spec.nodes.values()}
    shown = [name for name in agent.fields if name not in {agent.messages, "question", *routes}]
    blocks = (
        f"{{% if {name} %}}\n\n{name}:\n{{{{ {name} }}}}\n{{% endif %}}\n"
        for name in shown
        # Jinja reserves these names.
        if name not in ("true", "false", "none", "self")
    )
    return f"{task}\n{''.join(blocks)}"


def resolve(
    agent: Agent, root: Path, given: str | None, name: str, first_text: str, at: tuple[Key, ...]
) -> Prompt:
    if not given:
        path = agent.folder / "templates" / f"{name}.prompt"
    elif len(given.split()) > 1 and not given.endswith(_SUFFIXES):
        _check(agent, given, agent.document.name, agent.document.root.along(at)[-1].line - 1)
        return Prompt(None, given)
    elif (found := paths.relative(given)) is None:
        agent.document.problem(
            at, f"the prompt {given!r} lies outside the project. Move it to templates/."
        )
        return Prompt(None, "")
    else:
        path = found if found.suffix in _SUFFIXES else PurePosixPath(f"{found}.prompt")
        path = path if path.parts[1:] else "templates" / path
    spec_dir = (root / agent.document.name).parent
    original = spec_dir / path
    is_outside = not paths.is_inside(original, root) and paths.is_inside(
        original, spec_dir.resolve()
    )
    is_copy = is_outside and original != root / path and paths.is_file(original)
    text = _read(agent, original, root) if is_copy else first_text
    for file in (root / path, original):
        if not paths.is_file(file):
            continue
        if paths.is_inside(file, root):
            _read(agent, file, root)
            return Prompt(
                PurePosixPath(file.resolve().relative_to(root)), text, bool(given), is_copy
            )
        if is_copy and file == original:
            return Prompt(path, text, bool(given), is_copy)
        agent.document.problem(at, f"{path} is a link that leaves the project. Copy the file in.")
    if given:
        agent.document.note(at, f"there is no {path} yet. Compiling writes a first draft.")
    return Prompt(path, text, bool(given))


def _read(agent: Agent, file: Path, root: Path) -> str:
    name = paths.shown(file, root)
    try:
        if file.stat().st_size <= MAX_BYTES:
            text = file.read_text(encoding="utf-8-sig")
            if "\0" not in text:
                _check(agent, text, name, 0)
                return text
        fault = f"a prompt is UTF-8 text of at most {MAX_BYTES >> 20} MiB. Save it as that."
    except UnicodeError:
        fault = "this is no UTF-8 text. Save it as UTF-8."
    except OSError as error:
        fault = f"cannot read it: {error.strerror}."
    agent.document.report.problems.append(Problem(name, 1, fault))
    return ""


def _check(agent: Agent, text: str, file: str, offset: int) -> None:
    report = agent.document.report
    try:
        used = meta.find_undeclared_variables(jinja2.Environment().parse(text))
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        advice = "Put literal double braces between {% raw %} and {% endraw %}."
        line = offset + getattr(error, "lineno", 1)
        report.problems.append(Problem(file, line, f"invalid prompt: {error} {advice}"))
        return
    known = [*agent.fields, *_ALWAYS_SET, *(edge.key for edge in agent.spec.edges)]
    for name in sorted(used.difference(known)):
        advice = suggestion(name, known, "It stays empty unless the node passes it.")
        line = offset + text.count("\n", 0, text.find(name)) + 1
        report.notes.append(Note(file, line, f"{name!r} is no state field. {advice}"))
