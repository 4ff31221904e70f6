"""Runs a graph from the command line: streams it, and asks at each pause."""

import argparse
import asyncio
import json
import shlex
import sys
import uuid
from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from .display import show
from .feedback import record
from .setup import SetupError

Update = Callable[[str], dict[str, Any]]

_PROVIDER_ADVICE = "Check its key and address in .env, and the model in the spec."


class _Stop(Exception):
    """The run goes no further now."""


def run(
    module: str,
    first_state: Update,
    feedback: Update | None = None,
    *,
    pauses: bool = False,
    workers: str | None = None,
) -> None:
    """Run the `app` in `module`. `workers` is the command that serves its nodes."""
    options = _options()
    try:
        app = import_module(module).app
        if pauses and not app.checkpointer:
            app = app.copy({"checkpointer": InMemorySaver()})
        _Session(app, options, feedback).run(first_state)
    except KeyboardInterrupt:
        sys.exit(130)
    except GraphRecursionError:
        sys.exit("The run did not end. Look for a loop, or raise --max-steps.")
    except SetupError as error:
        sys.exit(str(error))
    except Exception as error:
        kind = type(error).__name__
        if kind == "RemoteNodeNotRegistered":
            sys.exit(f"{str(error).splitlines()[0]}\nStart a worker:\n    {workers}")
        if kind == "BrokerUnavailable":
            sys.exit(f"{error}\nThen start a worker:\n    {workers}")
        if provider := _provider_of(error):
            sys.exit(f"The call to {provider} failed: {error}\n{_PROVIDER_ADVICE}")
        raise


def _provider_of(error: Exception) -> str | None:
    packages = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    return min(packages & {"openai", "anthropic", "groq", "ollama"}, default=None)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Ask the agent a question.")
    add = parser.add_argument
    add("question", nargs="*")
    add("--thread", help="the conversation; without a question, resume it")
    add("--yes", "-y", action="store_true", help="go on at each pause without asking")
    add("--json", action="store_true", help="print only the final state, as JSON")
    add("--max-steps", type=int, help="default: 100 more than the graph has nodes")
    options = parser.parse_intermixed_args()
    options.question = " ".join(options.question).strip()
    if not options.question and not options.thread:
        parser.error("give a question, or --thread to resume one")
    if options.max_steps is not None and options.max_steps < 1:
        parser.error("--max-steps must be 1 or more")
    return options


class _Session:
    def __init__(self, app: Any, options: Any, feedback: Update | None) -> None:
        self.app = app
        self.options = options
        self.feedback = feedback
        self.thread = options.thread or uuid.uuid4().hex[:8]
        self.config = {
            "configurable": {"thread_id": self.thread},
            "recursion_limit": options.max_steps or len(app.nodes) + 100,
        }
        memory = app.checkpointer
        self.lasts = bool(memory) and not isinstance(memory, InMemorySaver)
        self.state: Any = {}

    def run(self, first_state: Update) -> None:
        question = self.options.question
        if self.options.thread and not self.lasts:
            raise SetupError("--thread needs `memory: {type: sqlite}` in the spec.")
        if not question and not self._paused():
            raise SetupError(f"Thread {self.thread} is not paused. Give a question.")
        if self.lasts:
            _say(f"Thread {self.thread}")
        # Questions are asked between runs of the loop, where Ctrl-C works at once.
        with asyncio.Runner() as runner:
            if question:
                runner.run(self._stream(first_state(question)))
            try:
                while snapshot := self._paused():
                    runner.run(self._stream(self._resumption(snapshot)))
            except _Stop:
                self._say_how_to_resume()
        if self.options.json:
            print(json.dumps(to_jsonable_python(self.state, fallback=repr), indent=2))

    async def _stream(self, given: Any) -> None:
        modes = ["updates", "values"]
        events = self.app.astream(given, self.config, stream_mode=modes, subgraphs=True)
        async for namespace, mode, data in events:
            if mode == "values":
                self.state = self.state if namespace else data
            elif data.get("__interrupt__") and not self.app.checkpointer:
                raise SetupError("interrupt() needs `memory` in the spec. Add it.")
            elif not self.options.json:
                show(namespace, data)

    def _paused(self) -> Any:
        if not self.app.checkpointer:
            return None
        snapshot = self.app.get_state(self.config, subgraphs=True)
        self.state = snapshot.values
        return snapshot if snapshot.next or snapshot.interrupts else None

    def _resumption(self, snapshot: Any) -> Any:
        if questions := snapshot.interrupts:
            answers = {one.id: _ask(f"{one.value}\n> ") for one in questions}
            return Command(resume=answers)
        if self.options.yes:
            return None
        waiting = _waiting(snapshot)
        # A paused sub-agent has its own copy of the state, which feedback would miss.
        feedback = self.feedback if waiting == list(snapshot.next) else None
        choices = "[y/n, or type feedback]" if feedback else "[y/n]"
        paused, said = self.app.checkpointer.get_tuple(snapshot.config), []
        while True:
            answer = _ask(f"Paused before {', '.join(waiting)}. Continue? {choices} ")
            word = answer.lower().rstrip(".!")
            if word in ("y", "yes"):
                return None
            if word in ("n", "no"):
                raise _Stop
            if feedback and answer:
                said.append(answer)
                record(self.app, deepcopy(paused), feedback("\n".join(said)))
                self._paused()
                _say("Feedback recorded.")

    def _say_how_to_resume(self) -> None:
        if self.lasts:
            command = shlex.join(["python", sys.argv[0], "--thread", self.thread])
            _say(f"Paused. To resume: {command}")
        else:
            _say("Paused. To resume later, give the spec `memory: {type: sqlite}`.")


def _waiting(snapshot: Any) -> list[str]:
    names = []
    for task in snapshot.tasks:
        inner = _waiting(task.state) if hasattr(task.state, "tasks") else []
        if task.name in snapshot.next:
            names += [f"{task.name}/{name}" for name in inner] or [task.name]
    return names


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        _say("")
        raise _Stop
    return line.strip()


def _say(line: str) -> None:
    print(line, file=sys.stderr)
