"""Works out how an attempt goes on from what earlier ones saved, so that the input counts once.

Each checkpoint of a run has its stamp, which settles the matter for plain input. A `Command` first
makes only pending writes. Before those are saved, a note in Redis says how to recognise them.
"""

import copy
import dataclasses
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_STRICT_RESUME,
    INTERRUPT,
    NULL_TASK_ID,
    RESUME,
)
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import ErrorCode, GraphRecursionError, create_error_message
from langgraph.managed.base import ManagedValue, ManagedValueSpec, is_managed_value
from langgraph.pregel._utils import is_xxh3_128_hexdigest
from langgraph.types import Command

from amaze.driver.checkpoints.saver_view import Saver
from amaze.handlers.subgraphs import is_from_earlier_step, marked
from amaze.runs.events import EventWriter
from amaze.runs.graphs import Graph
from amaze.runs.langgraph.saver import Reads, SaverListener, Writes, namespace_in

STAMP = "amaze_run"
"""In a checkpoint's metadata: the run's key, the step of its limit, and its last event's id."""

_ORIGIN = "origin"
_ANSWER = "answer "
_ADDRESS = ("checkpoint_id", "checkpoint_map")


class Plan(NamedTuple):
    input: Any
    config: RunnableConfig
    starts_over: bool
    """Nothing that an earlier attempt may have done is kept."""


class _Task(NamedTuple):
    """What is saved of a task. Saving it with an answer changes one of the two counts."""

    writes: int = 0
    answers: int = 0
    asked: list[str] = []  # noqa: RUF012


class Takeover(SaverListener):
    def __init__(self, graph: Graph, key: str, events: EventWriter, notes: dict[str, str]) -> None:
        self.reads: Reads = {}
        """What the plan rests on. LangGraph must start from the same, as a lost attempt's last
        write may land at any time."""
        self._graph = graph
        self._saver: Saver = graph._resolve_checkpointer({})  # type: ignore[assignment]
        self._key = key
        self._events = events
        self._notes = notes
        self._limit = self._last_step = 0
        self._goes_on = False
        self._awaits_answers = False
        self._read: dict[str, _Task] = {}
        self._hides_questions = False
        self._own_steps: dict[str, str] = {}
        """By namespace, the checkpoint of this run's from which a graph has gone on."""

    def has_stamp(self, metadata: Any) -> bool:
        return str((metadata or {}).get(STAMP)).startswith(self._key)

    async def plan(self, input: Any, config: RunnableConfig) -> Plan:
        configurable = config["configurable"]
        self._limit = ensure_config(self._graph.config, config)["recursion_limit"]
        latest = await self._get(config, "")
        if latest and self.has_stamp(latest.metadata) and not self._must_fork_again(latest, config):
            _, last_step, last_event = dict[str, Any](latest.metadata)[STAMP].split()
            self._goes_on, self._last_step = True, int(last_step)
            self._events.go_on_after(last_event)
            self._check_limit(latest.metadata)
            at_head = {k: v for k, v in configurable.items() if k not in _ADDRESS}
            return Plan(None, {**config, "configurable": at_head}, False)

        address = (configurable.get("checkpoint_map") or {}).get(
            "", configurable.get("checkpoint_id")
        )
        origin = await self._get(config, "", address) if address else latest
        self._last_step = (origin.metadata["step"] if origin else -2) + self._limit + 2
        # A new fork's tasks have new ids, like those of a new input.
        forks = bool(address) and getattr(input, "resume", None) is None
        if not (isinstance(input, Command) and origin):
            return Plan(input, config, starts_over=forks or input is not None)
        self._awaits_answers = input.resume is not None
        if _ORIGIN not in self._notes:
            self._events.note({_ORIGIN: str(_command_writes(origin))})
            return Plan(input, config, False)
        self._goes_on = True
        lenient = {**configurable, CONFIG_KEY_STRICT_RESUME: False}
        rest = await self._rest_of(input, config, origin)
        return Plan(rest, {**config, "configurable": lenient}, forks)

    def graph_to_run(self) -> Graph:
        """After `plan`: the graph, with a `remaining_steps` that counts earlier attempts' steps."""
        if not self._goes_on:
            return self._graph
        graph = copy.copy(self._graph)
        graph.channels = {
            name: _stopping_at(self._last_step, spec) if is_managed_value(spec) else spec
            for name, spec in graph.channels.items()
        }
        return graph

    async def _rest_of(
        self, command: Command[Any], config: RunnableConfig, origin: CheckpointTuple
    ) -> Command[Any] | None:
        """The parts of a `Command` that no earlier attempt has saved."""
        if _command_writes(origin) > int(self._notes[_ORIGIN]):
            command = Command(resume=command.resume)
        if (resume := command.resume) is None:
            return command if command.update is not None or command.goto else None
        answered = await self._answered(config)
        if isinstance(resume, dict) and all(map(is_xxh3_128_hexdigest, resume)):
            taken = {id for task in answered for id in task.asked}
            resume = {id: answer for id, answer in resume.items() if id not in taken}
        else:
            # An empty map still tells LangGraph that this is a resume, and no replay.
            self._hides_questions, resume = True, {} if answered else resume
        return dataclasses.replace(command, resume=resume)

    async def _answered(self, config: RunnableConfig) -> list[_Task]:
        """The tasks that were saved with an answer of this run, as they were before that."""
        found = []
        for name, note in self._notes.items():
            if name.startswith(_ANSWER):
                checkpoint_id, task_id, namespace = name.removeprefix(_ANSWER).split(" ", 2)
                before = _Task(*json.loads(note))
                latest = await self._get(config, namespace)
                saved = await self._get(config, namespace, checkpoint_id)
                now = _tasks(saved).get(task_id, _Task())
                # A checkpoint may be saved before the writes of the step that led to it.
                went_on = latest and self.has_stamp(latest.metadata)
                if now[:2] != before[:2] or (went_on and _id_of(latest) != checkpoint_id):
                    found.append(before)
        return found

    def _must_fork_again(self, head: CheckpointTuple, config: RunnableConfig) -> bool:
        """Only a run that forks knows from which checkpoints these subgraphs are to be replayed."""
        if head.metadata.get("source") != "fork":
            return False
        inner: Iterable[Any] = (graph for _, graph in self._graph.get_subgraphs(recurse=True))
        into_subgraph = any(config["configurable"].get("checkpoint_map") or ())
        return into_subgraph or any(getattr(graph, "checkpointer", None) is True for graph in inner)

    async def _get(
        self, config: RunnableConfig, namespace: str, checkpoint_id: str | None = None
    ) -> CheckpointTuple | None:
        configurable = config["configurable"]
        where = {k: v for k, v in configurable.items() if k not in _ADDRESS}
        where |= {"thread_id": str(where["thread_id"]), "checkpoint_ns": namespace}
        known = self.reads.setdefault((where["thread_id"], namespace), {})
        if checkpoint_id not in known:
            if checkpoint_id:
                where["checkpoint_id"] = checkpoint_id
            saved = await self._saver.aget_tuple({**config, "configurable": where})
            known[checkpoint_id] = known.setdefault(_id_of(saved), saved) if saved else None
        return known[checkpoint_id]

    def _check_limit(self, metadata: Any) -> None:
        """LangGraph counts steps from where it resumes, but the limit is for the whole run."""
        if self._goes_on and metadata["step"] >= self._last_step:
            problem = (
                f"Recursion limit of {self._limit} reached without hitting a stop condition. You "
                "can increase the limit by setting the `recursion_limit` config key."
            )
            code = ErrorCode.GRAPH_RECURSION_LIMIT
            raise GraphRecursionError(create_error_message(message=problem, error_code=code))

    def on_read(
        self, config: RunnableConfig, saved: CheckpointTuple | None
    ) -> CheckpointTuple | None:
        namespace = namespace_in(config)
        if saved:
            if self.has_stamp(saved.metadata):
                self._own_steps[namespace] = _id_of(saved)
            if is_from_earlier_step(saved, config, list(self._own_steps.values())):
                saved = marked(saved, has_begun=False)
        if saved and self._awaits_answers:
            for task_id, task in _tasks(saved).items():
                self._read.setdefault(_note_for(_id_of(saved), task_id, namespace), task)
        if saved and not namespace and self._hides_questions:
            # LangGraph keeps a resume value after a node has taken it, and would give it to the
            # next question. It also refuses one if a lost attempt has saved a second question.
            writes = (w for w in saved.pending_writes or () if w[:2] != (NULL_TASK_ID, RESUME))
            saved = saved._replace(pending_writes=[w for w in writes if w[1] != INTERRUPT])
            self._hides_questions = False
        return saved

    def before_writes(self, config: RunnableConfig, writes: Writes, task_id: str) -> bool:
        if self._awaits_answers and task_id != NULL_TASK_ID:
            name = _note_for(config["configurable"]["checkpoint_id"], task_id, namespace_in(config))
            before = self._read.get(name, _Task())
            if any(channel == RESUME and len(value) > before.answers for channel, value in writes):
                self._events.note({name: json.dumps(before)})
        return True

    def before_checkpoint(self, config: RunnableConfig, id: str, metadata: dict[str, Any]) -> None:
        metadata[STAMP] = f"{self._key} {self._last_step} {self._events.last_added_id}"

    def after_checkpoint(self, namespace: str, metadata: dict[str, Any]) -> None:
        if not namespace:
            self._awaits_answers = False
            self._check_limit(metadata)


def _stopping_at(last_step: int, spec: ManagedValueSpec) -> ManagedValueSpec:
    """A lower `recursion_limit` would do the same, but nodes and subgraphs would inherit it."""

    class Continued(ManagedValue[Any]):
        @staticmethod
        def get(scratchpad: PregelScratchpad) -> Any:
            return spec.get(dataclasses.replace(scratchpad, stop=last_step))

    return Continued


def _note_for(checkpoint_id: str, task_id: str, namespace: str) -> str:
    return f"{_ANSWER}{checkpoint_id} {task_id} {namespace}"


def _id_of(saved: Any) -> str:
    return str(saved.checkpoint["id"])


def _command_writes(saved: CheckpointTuple) -> int:
    """How many writes the updates and gotos of `Command`s have left on a checkpoint."""
    return sum(w[0] == NULL_TASK_ID and w[1] != RESUME for w in saved.pending_writes or ())


def _tasks(saved: CheckpointTuple | None) -> dict[str, _Task]:
    tasks: dict[str, _Task] = {}
    for task_id, channel, value in (saved and saved.pending_writes) or ():
        if task_id != NULL_TASK_ID:
            task = tasks.get(task_id, _Task())
            if channel == RESUME:
                task = task._replace(answers=len(value) if isinstance(value, list) else 1)
            elif channel == INTERRUPT:
                asked = value if isinstance(value, list | tuple) else [value]
                task = task._replace(asked=[each.id for each in asked])
            tasks[task_id] = task._replace(writes=task.writes + 1)
    return tasks
