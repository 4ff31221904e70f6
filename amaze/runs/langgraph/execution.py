"""Drives a durable run's graph for one attempt, until it ends, is stopped or is handed over."""

import asyncio
import contextlib
from collections.abc import Collection
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_RUNTIME, INTERRUPT
from langgraph.errors import GraphDrained

from amaze import settings
from amaze.driver import routing
from amaze.driver.langgraph.compiled import RecordedGraph
from amaze.handlers.current import current_call
from amaze.protocol.fields import from_values
from amaze.protocol.job import Job
from amaze.protocol.run import RunOptions
from amaze.redis.client import BrokerClient
from amaze.runlog.recorder import Recorder
from amaze.runs.claim import Past, RunClaim
from amaze.runs.events import Fenced
from amaze.runs.graphs import Graph
from amaze.runs.langgraph.breakpoints import state_at_breakpoint
from amaze.runs.langgraph.calls import RunCalls
from amaze.runs.langgraph.control import HandOverControl
from amaze.runs.langgraph.cut_short import HAND_OVER
from amaze.runs.langgraph.saver import RunSaver, SaverListener
from amaze.runs.langgraph.stream import RunStream
from amaze.runs.langgraph.takeover import Takeover
from amaze.settings import log
from amaze.worker.loop import HandlerLoop

_CLEAN_UP_SECONDS = 7
"""For a stopped graph, whose remote nodes get 5 s to clean up."""
_SETTLE_SECONDS = 30
"""For the checkpointer's last writes, which must not meet those of the thread's next run."""


class RunExecution(SaverListener):
    def __init__(self, client: BrokerClient, claim: RunClaim, attempt: int) -> None:
        self.in_thread = False
        """Whether the graph needs `invoke` in the place of `ainvoke`."""
        self.was_interrupted = False
        self.is_handed_over = False
        self._client = client
        self._claim = claim
        self._attempt = attempt
        self._calls = RunCalls(client, claim)
        self._control = HandOverControl(self._calls.cut_short)
        self._saver: RunSaver | None = None
        self._recorder: Recorder | None = None
        self._driving: asyncio.Task[Any] | None = None
        self._failure: Exception | None = None
        self._temporary_thread: tuple[Any, str] | None = None
        """The checkpointer and the thread's id, if the thread is to end with the run."""

    async def run(self, graph: Graph, job: Job, config: RunnableConfig) -> Any:
        """Return or raise as `invoke` does. Once this is over, the attempt writes nothing more."""
        loop, events = asyncio.get_running_loop(), self._claim.events
        events.loop = loop if isinstance(loop, HandlerLoop) else None
        past = await self._client.io.run_for(self._claim.begin)
        routing.call_maker.set(self._calls.make)
        self._driving = driving = asyncio.create_task(self._drive(graph, job, config, past))
        try:
            await asyncio.wait([driving])
        finally:
            if driving.cancel():
                await asyncio.wait([driving], timeout=_CLEAN_UP_SECONDS)
            driving.add_done_callback(lambda _: driving.cancelled() or driving.exception())
            try:
                with contextlib.suppress(Fenced):
                    await events.wait_until_confirmed()
            finally:
                self.abandon()
                if self._saver:
                    await self._saver.settle(_SETTLE_SECONDS)
        if self._failure:
            raise self._failure
        drained = not driving.cancelled() and isinstance(driving.exception(), GraphDrained)
        is_leaving = self._control.drain_reason == HAND_OVER
        self.is_handed_over = is_leaving and (drained or bool(self._calls.cut_short.tasks))
        return driving.result()

    def hand_over(self, own_calls: Collection[str] = ()) -> None:
        """Local nodes and this worker's own calls finish. Others run on for the next attempt."""
        self._calls.detach(keep=own_calls)
        self._control.request_drain(HAND_OVER)

    def fail(self, error: Exception) -> None:
        """From any thread, end the run with an error that the graph would never see."""
        self._failure = self._failure or error
        self._claim.events.close()
        if driving := self._driving:
            driving.get_loop().call_soon_threadsafe(driving.cancel)

    def abandon(self) -> None:
        """From any thread, stop all writes. The calls are then for Redis's scripts to deal with."""
        self._claim.events.close()
        self._calls.detach()

    def log_ending(self, status: str, error: BaseException | None) -> None:
        if self._recorder:
            self._recorder.end(status, error)

    async def delete_temporary_thread(self) -> None:
        """Only once the run has ended, as a takeover would need the checkpoints."""
        if self._temporary_thread:
            saver, thread_id = self._temporary_thread
            try:
                async with asyncio.timeout(_SETTLE_SECONDS):
                    await saver.adelete_thread(thread_id)
            except Exception as error:
                log.warning("Could not delete the temporary thread %s: %r", thread_id, error)

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        self._driving = self._saver = self._recorder = self._failure = None

    def after_checkpoint(self, namespace: str, metadata: dict[str, Any]) -> None:
        if not namespace and metadata.get("source") == "loop":
            self._claim.acquit()

    async def _drive(self, graph: Graph, job: Job, config: RunnableConfig, past: Past) -> Any:
        if self._failure or self._control.drain_requested:
            raise GraphDrained(HAND_OVER)
        options, events = from_values(RunOptions, job.details or {}), self._claim.events
        takeover = Takeover(graph, job.key, events, past.notes)
        stream = RunStream(graph, options, events, past.notes, takeover.has_stamp, self.fail)
        self._calls.streams = bool(stream.modes)
        self._saver = RunSaver(events, [self._calls.cut_short, self._calls, stream, self, takeover])
        callbacks = [*stream.handlers, *self._record(graph, job)]
        given = {k: v for k, v in config["configurable"].items() if k != CONFIG_KEY_RUNTIME}
        thread: RunnableConfig = {"configurable": {"thread_id": given["thread_id"]}}
        if options.is_temporary:
            self._temporary_thread = graph.checkpointer, given["thread_id"]

        plan = await takeover.plan(job.input, {**config, "configurable": given})
        if past.has_events:
            stream.announce_restart(starts_over=plan.starts_over)
        # Even the first attempt may have had a forerunner, if Redis has lost that one's claim.
        state = await state_at_breakpoint(graph, job.input, thread, options, takeover.has_stamp)
        if state:
            self.was_interrupted = True
            stream.announce_breakpoint()
            return _output(graph, state.values)

        self._saver.read_ahead = takeover.reads
        saver = self._saver.around(graph.checkpointer)  # type: ignore[arg-type]
        configurable = plan.config["configurable"] | stream.entries()
        run_config: RunnableConfig = {
            **plan.config,
            "callbacks": callbacks,
            "metadata": {**job.config.metadata, "amaze_run_id": job.run and job.run[0]},
            "configurable": configurable | {CONFIG_KEY_CHECKPOINTER: saver},
        }
        graph = takeover.graph_to_run()
        return await self._invoke(graph, plan.input, run_config, job.config.context, options)

    async def _invoke(
        self, graph: Graph, input: Any, config: RunnableConfig, context: Any, options: RunOptions
    ) -> Any:
        """`invoke` or `ainvoke`, which would not tell a static breakpoint from the graph's end."""
        latest, interrupts = None, []

        def take(mode: str, chunk: Any) -> None:
            nonlocal latest
            if mode == "values":
                latest = chunk
            elif isinstance(chunk, dict) and INTERRUPT in chunk:
                self.was_interrupted = True
                interrupts.extend(chunk[INTERRUPT])

        arguments: dict[str, Any] = {
            "context": context,
            "stream_mode": ["updates", "values"],
            "output_keys": graph.output_channels,
            "interrupt_before": options.interrupt_before,
            "interrupt_after": options.interrupt_after,
            "durability": options.durability,
            "control": self._control,
        }

        def take_all() -> None:
            parts: Any = graph.stream(input, config, **arguments)
            for part in parts:
                take(*part)

        if self.in_thread:
            # Cancelling leaves the thread running, until its next write or call is refused.
            await asyncio.to_thread(take_all)
        else:
            parts: Any = graph.astream(input, config, **arguments)
            async with contextlib.aclosing(parts):
                async for part in parts:
                    take(*part)
        if interrupts:
            return {**(latest if isinstance(latest, dict) else {}), INTERRUPT: interrupts}
        return latest

    def _record(self, graph: Graph, job: Job) -> list[Recorder]:
        if not (isinstance(graph, RecordedGraph) and job.run and settings.run_log() != "off"):
            return []
        self._recorder = recorder = Recorder(graph._topology, None)
        run_id, recorder.trace_id = job.run
        recorder.durable = run_id, self._attempt, current_call().worker
        return [recorder]


def _output(graph: Graph, values: Any) -> Any:
    wanted = graph.output_channels
    if isinstance(wanted, str) or not isinstance(values, dict):
        return values
    return {name: values[name] for name in wanted if name in values}
