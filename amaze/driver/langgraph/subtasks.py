"""`@task` on the driver: LangGraph schedules a stub, which has the worker run the real function."""

import asyncio
import contextlib
import functools
import inspect
import itertools
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langgraph._internal._constants import CONFIG_KEY_CALL
from langgraph.config import get_config
from langgraph.types import CachePolicy, RetryPolicy

from amaze.driver.langgraph import snapshot
from amaze.driver.langgraph.context import DriverContext
from amaze.errors import AmazeGraphError
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame
from amaze.protocol.operations import Operation

if TYPE_CHECKING:
    from amaze.driver.rpc import RequestDispatcher


class ScheduledTask:
    """One `@task`, for which the worker asks for one order after another.

    Each time that LangGraph runs the stub, the order is to run the task on a new lane. The last
    order is the result that LangGraph recorded.
    """

    def __init__(self, dispatcher: "RequestDispatcher") -> None:
        self._dispatcher = dispatcher
        self._verdict: int | None = None
        """The number of the retry policy that applies to the last error, as the worker judged."""
        self._orders: dict[int, Future[Any]] = {}
        self._given, self._taken = itertools.count(), itertools.count()
        self._outcomes: dict[int, Future[bytes]] = {}
        self._result: Any = None

    def start(
        self,
        context: DriverContext,
        function: dict[str, Any],
        input: Any,
        retries: list[RetryPolicy],
        cache: tuple[Any, int | None] | None,
        parent_run_id: UUID | None,
    ) -> None:
        callbacks = context.callbacks.copy()
        callbacks.parent_run_id = parent_run_id
        self._result = context.configurable[CONFIG_KEY_CALL](
            self._stub(**function),
            input,
            retry_policy=[
                policy._replace(retry_on=functools.partial(self._retries, number))
                for number, policy in enumerate(retries)
            ],
            cache_policy=cache and CachePolicy(key_func=lambda *_, **__: cache[0], ttl=cache[1]),
            callbacks=callbacks,
        )
        self._result.add_done_callback(self._on_result)

    def next_order(self) -> Future[Any]:
        return self._order(next(self._taken))

    def ended(self, lane: int, outcome: bytes, verdict: int | None) -> None:
        if waiting := self._outcomes.pop(lane, None):
            self._verdict = verdict
            with contextlib.suppress(InvalidStateError):
                waiting.set_result(outcome)

    def cancel(self) -> None:
        self._result.cancel()

    def close(self) -> None:
        self._verdict = None
        for waiting in list(self._outcomes.values()):
            with contextlib.suppress(InvalidStateError):
                waiting.set_exception(_over())

    def _order(self, number: int) -> Future[Any]:
        return self._orders.setdefault(number, Future())

    def _on_result(self, result: Any) -> None:
        order = self._order(next(self._given))
        try:
            order.set_result({"result": result.result()})
        except BaseException as error:
            order.set_exception(error)

    def _retries(self, number: int, error: Exception) -> bool:
        return number == self._verdict

    def _stub(self, name: str, module: str, qualname: str, parameters: Any) -> Any:
        def run(*args: Any, **kwargs: Any) -> Any:
            with self._lane() as (context, outcome):
                return context.apply(self._dispatcher.outcome_in(Payload(outcome.result())))

        async def arun(*args: Any, **kwargs: Any) -> Any:
            with self._lane() as (context, outcome):
                return context.apply(
                    self._dispatcher.outcome_in(Payload(await asyncio.wrap_future(outcome)))
                )

        stub: Any = arun if self._dispatcher.asynchronous else run
        stub.__name__, stub.__module__, stub.__qualname__ = name, module, qualname
        stub.__signature__ = inspect.Signature(
            [
                inspect.Parameter(name, kind, default=next(iter(default), inspect.Parameter.empty))
                for name, kind, default in parameters
            ]
        )
        return stub

    @contextlib.contextmanager
    def _lane(self) -> Iterator[tuple[DriverContext, Future[bytes]]]:
        dispatcher, context = self._dispatcher, DriverContext(get_config())
        lane = next(dispatcher.lane_numbers)
        self._verdict = None
        outcome = self._outcomes[lane] = Future()
        if dispatcher.closed:
            raise _over()
        dispatcher.lanes[lane] = context
        order = {"lane": lane, "job": snapshot.take(context).to_values()}
        self._order(next(self._given)).set_result(order)
        try:
            yield context, outcome
        finally:
            del dispatcher.lanes[lane]
            if self._outcomes.pop(lane, None):
                dispatcher.tell(Frame(Operation.STOP_LANE, lane=lane))


def _over() -> AmazeGraphError:
    return AmazeGraphError("The attempt that started this task has ended without it.")
