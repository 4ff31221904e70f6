"""Finds the prompt of a chain or a supervisor, or drafts one."""

import difflib
import re
from pathlib import Path, PurePosixPath

import jinja2
from jinja2 import meta, nodes

from amaze.spec import paths
from amaze.spec.agent import FINISH, Agent, Prompt
from amaze.spec.parse.document import MAX_BYTES, Key
from amaze.spec.problems import Note, Problem, suggestion
from amaze.spec.runtime.files import decode
from amaze.spec.runtime.prompts import SINGLE_BRACES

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
        _report_missing(agent, path, [root / path.parent, spec_dir / path.parent], at)
    return Prompt(path, text, bool(given))


def _report_missing(
    agent: Agent, path: PurePosixPath, folders: list[Path], at: tuple[Key, ...]
) -> None:
    files = [
        file for folder in folders for suffix in _SUFFIXES for file in folder.glob(f"*{suffix}")
    ]
    if (meant := next((file for file in files if _is_typo(path, file)), None)) is None:
        agent.document.note(at, f"there is no {path} yet. Compiling writes a first draft.")
        return
    name = meant.stem if meant.suffix == ".prompt" else meant.name
    missing = f"there is no {path}. Did you mean {name!r}?"
    named = [chain.prompt for chain in agent.spec.chains.values()]
    named += [node.system_prompt for node in agent.spec.nodes.values()]
    # Prompts that one spec uses side by side may well have similar names.
    if meant.stem in {PurePosixPath(one).stem for one in named if one}:
        agent.document.note(at, f"{missing} Compiling writes a first draft.")
    else:
        agent.document.problem(at, f"{missing} For a new prompt, create the file.")


def _is_typo(wanted: PurePosixPath, file: Path) -> bool:
    one, other = wanted.stem.casefold(), file.stem.casefold()
    is_numbered = one != other and re.sub(r"\d", "", one) == re.sub(r"\d", "", other)
    is_close = difflib.SequenceMatcher(None, one, other).ratio() >= 0.75
    return is_close and abs(len(one) - len(other)) <= 1 and not is_numbered


def _read(agent: Agent, file: Path, root: Path) -> str:
    name = paths.shown(file, root)
    try:
        if file.stat().st_size > MAX_BYTES:
            fault = f"the prompt is over {MAX_BYTES >> 20} MiB. Shorten it."
        elif "\0" in (text := decode(file.read_bytes())):
            fault = "the prompt holds a NUL character. Remove it, or save the file as plain text."
        else:
            _check(agent, text, name, 0)
            return text
    except UnicodeError:
        fault = "this is no UTF-8 text. Save it as UTF-8."
    except OSError as error:
        fault = f"cannot read it: {error.strerror}."
    agent.document.report.problems.append(Problem(name, 1, fault))
    return ""


def _check(agent: Agent, text: str, file: str, offset: int) -> None:
    report, environment = agent.document.report, jinja2.Environment()
    try:
        template = environment.parse(text)
        # Jinja itself finds an unknown filter inside an `if` only when that branch runs.
        for kind, known in ((nodes.Filter, environment.filters), (nodes.Test, environment.tests)):
            for node in template.find_all(kind):
                if isinstance(node, nodes.Filter | nodes.Test) and node.name not in known:
                    fault = f"Jinja has no {kind.__name__.lower()} {node.name!r}"
                    message = f"invalid prompt: {fault}. {suggestion(node.name, known)}"
                    report.problems.append(Problem(file, offset + node.lineno, message))
                    return
        used = meta.find_undeclared_variables(template)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        fault = str(getattr(error, "message", error)).rstrip(".")
        advice = "Put literal double braces between {% raw %} and {% endraw %}."
        line = offset + getattr(error, "lineno", 1)
        report.problems.append(Problem(file, line, f"invalid prompt: {fault}. {advice}"))
        return
    _check_names(agent, text, used, file, offset)


def _check_names(agent: Agent, text: str, used: set[str], file: str, offset: int) -> None:
    known = [*agent.fields, *_ALWAYS_SET, *(edge.key for edge in agent.spec.edges)]
    unknown = {
        name: (text.find(name), "It stays empty unless the node passes it.") for name in used
    }
    for match in SINGLE_BRACES.finditer(text):
        # In `\\frac{a}{b}` and `${HOME}`, the braces are plainly part of the text.
        is_attached = re.fullmatch(r"[\w}$^]", text[match.start() - 1 : match.start()])
        if match[1] and match[1].isidentifier() and not is_attached:
            unknown.setdefault(match[1], (match.start(), "The model gets it with its braces."))
    for name in sorted(unknown.keys() - known):
        position, effect = unknown[name]
        message = f"{name!r} is no state field. {suggestion(name, known, effect)}"
        agent.document.report.notes.append(
            Note(file, offset + text.count("\n", 0, position) + 1, message)
        )
