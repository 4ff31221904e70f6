"""The callers and readers of the durable runs, which check each result and each stream."""

import asyncio
import itertools
import random
import time
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from langgraph.types import Command

from amaze import aget_run, astart_run
from amaze.errors import RunCancelled
from amaze.protocol.run import RETRY, Event
from amaze.runs.run import Run
from chaos import terms
from chaos.runs.graph import CHUNKS, GRAPH_ID

_THREADS_AT_ONCE = 30
_CANCELLED_SHARE = 0.05


class Problem(NamedTuple):
    kind: str
    text: str
    began: float
    ended: float


class Broken(Exception):
    """Its arguments are a problem's kind and text."""


NOT_ENDED, WRONG_STATE, BROKEN_STREAM = "not ended", "wrong state", "broken stream"


class Load:
    def __init__(self, broker_url: str, seed: int) -> None:
        self.ended: Counter[str] = Counter()
        self.retries = 0
        self.problems: list[Problem] = []
        self.goes_on = True
        self._url = broker_url
        self._random = random.Random(seed)
        self._numbers = itertools.count(1)

    async def run(self) -> None:
        await asyncio.gather(*(self._keep_busy() for _ in range(_THREADS_AT_ONCE)))

    async def _keep_busy(self) -> None:
        while self.goes_on:
            thread, began = f"thread-{next(self._numbers)}", time.monotonic()
            is_cancelled = self._random.random() < _CANCELLED_SHARE
            try:
                async with asyncio.timeout(2 * terms.HUNG_AFTER):
                    await (self._cancel(thread) if is_cancelled else self._converse(thread))
            except Exception as error:
                kind, text = error.args if isinstance(error, Broken) else (NOT_ENDED, repr(error))
                self.problems.append(Problem(kind, f"{thread}: {text}", began, time.monotonic()))

    async def _converse(self, thread: str) -> None:
        """Three runs, all started at once, so that each must wait for the one before."""
        first: Command[Any] = Command(resume="a", update={"log": ["update"]})
        inputs = [{"log": [thread]}, first, Command(resume="b")]
        runs = [await self._start(thread, input) for input in inputs]
        log = [thread, "plan", "work"]
        await self._follow(runs[0], ["plan", "work"], log, "first?")
        await self._follow(runs[1], [], [*log, "update"], "second?")
        await self._follow(runs[2], ["ask", "finish"], [*log, "update", "a", "b", "finish"], None)

    async def _cancel(self, thread: str) -> None:
        run = await self._start(thread, {"log": [thread]})
        await asyncio.sleep(self._random.uniform(0, 1))
        await run.acancel()
        try:
            await run.aresult()
        except RunCancelled:
            self.ended["cancelled"] += 1
        else:
            self.ended[await run.astatus()] += 1

    async def _start(self, thread: str, input: Any) -> Run:
        config: Any = {"configurable": {"thread_id": thread, "chaos_run": thread}}
        modes: Any = ["custom", "updates"]
        return await astart_run(GRAPH_ID, input, config, stream_mode=modes, broker_url=self._url)

    async def _follow(self, run: Run, nodes: list[str], log: list[str], asks: str | None) -> None:
        events = await self._read(run)
        result = await run.aresult()
        questions = [each.value for each in result.pop("__interrupt__", ())]
        if (result, questions) != ({"log": log}, [asks] if asks else []):
            raise Broken(WRONG_STATE, f"{result}, asking {questions}")
        self.retries += sum(event.mode == RETRY for event in events)
        if not is_whole(events, nodes, asks=bool(asks)):
            raise Broken(BROKEN_STREAM, str([(event.id, event.data) for event in events]))
        self.ended[await run.astatus()] += 1

    async def _read(self, run: Run) -> list[Event]:
        """The reader leaves somewhere, and comes back with a new handle."""
        events: list[Event] = []
        leaves_after = self._random.randint(1, 8)
        async for event in run.astream():
            events.append(event)
            if len(events) == leaves_after:
                break
        again = await aget_run(run.id, broker_url=self._url)
        return events + [event async for event in again.astream(events[-1].id if events else None)]


def is_whole(events: list[Event], nodes: list[str], *, asks: bool) -> bool:
    """Whether a reader that drops what each `retry` event names is left with everything once."""
    kept: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for event in events:
        if event.mode == RETRY and event.data["mode"] is None:
            kept.clear()
        elif event.mode == RETRY:
            kept.pop((event.data["mode"], event.data["node"]), None)
        elif event.mode == "custom":
            kept["custom", event.data[0]].append(event.data[1])
        else:
            kept["updates", next(iter(event.data))].append(0)
    wanted = {("custom", node): list(range(CHUNKS)) for node in nodes if node != "ask"}
    wanted |= {("updates", node): [0] for node in [*nodes, *["__interrupt__"] * asks]}
    return kept == wanted
