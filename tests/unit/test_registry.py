"""Code that runs again may replace its handler, and other code with the same name may not."""

import pytest

from amaze import ConfigurationError

HANDLERS = {
    "function": """
@remote(graph_id="cells")
def answer(_):
    return ANSWER
proxy = RunnableLambda(answer)
""",
    "model": """
model = remote(FakeListChatModel(responses=[ANSWER]), graph_id="cells", name="answer")
proxy = model | (lambda message: message.text)
""",
    "lambda": """
proxy = RunnableLambda(remote(lambda _: ANSWER, graph_id="cells", name="answer"))
""",
    "Runnable": """
proxy = remote(RunnableLambda(lambda _: ANSWER), graph_id="cells", name="answer")
""",
}
IMPORTS = """
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from amaze import remote
"""


@pytest.fixture(autouse=True)
def local(monkeypatch):
    monkeypatch.setenv("AMAZE_LOCAL", "1")
    monkeypatch.setattr("amaze.handlers.registry._registered", {})


def new_namespace():
    exec(IMPORTS, namespace := {"__name__": "cells"})
    return namespace


def run(source, filename, namespace, answer):
    """As a notebook runs a cell. Returns what the handler answers then."""
    exec(compile(source.replace("ANSWER", repr(answer)), filename, "exec"), namespace)
    return namespace["proxy"].invoke("Hello")


@pytest.mark.parametrize("kind", HANDLERS)
def test_code_that_runs_again_replaces_its_handler(kind, caplog):
    namespace = new_namespace()
    assert run(HANDLERS[kind], "cell", namespace, "first") == "first"
    assert run(HANDLERS[kind], "cell", namespace, "second") == "second"
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("kind", "warnings"), [("function", 0), ("lambda", 1), ("model", 1), ("Runnable", 1)]
)
@pytest.mark.parametrize("files", [("cell", "edited cell"), ("<stdin>", "<stdin>")], ids=str)
def test_later_cell_replaces_a_handler_and_warns_if_it_may_differ(kind, warnings, files, caplog):
    namespace = new_namespace()
    assert run(HANDLERS[kind], files[0], namespace, "first") == "first"
    assert run(HANDLERS[kind], files[1], namespace, "second") == "second"
    assert caplog.text.count("replaces the handler of cells.answer") == warnings


@pytest.mark.parametrize("kind", HANDLERS)
def test_name_is_refused_when_one_file_or_two_modules_take_it_twice(kind):
    with pytest.raises(ConfigurationError, match="two handlers"):
        run(HANDLERS[kind] * 2, "one.py", new_namespace(), "first")
    with pytest.raises(ConfigurationError, match="two handlers"):
        run(HANDLERS[kind], "two.py", new_namespace(), "second")


def test_name_is_refused_when_two_strings_of_code_take_it():
    run(HANDLERS["model"], "<string>", new_namespace(), "first")
    with pytest.raises(ConfigurationError, match="two handlers"):
        run(HANDLERS["model"], "<string>", new_namespace(), "second")
