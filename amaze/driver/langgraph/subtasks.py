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

from amaze.driver.langgraph.context import DriverContext
from amaze.errors import AmazeGraphError
from amaze.protocol import frames
from amaze.protocol.codec import Payload
from amaze.protocol.frames import Frame

if TYPE_CHECKING:
    from amaze.driver.rpc import RequestDispatcher


class ScheduledTask:
    """The worker asks for one order after another: to run the task, and last to take its result."""

    def __init__(self, desk: "RequestDispatcher") -> None:
        self._desk = desk
        self._verdict: int | None = None
        self._orders: dict[int, Future[Any]] = {}
        self._given, self._taken = itertools.count(), itertools.count()
        self._endings: dict[int, Future[bytes]] = {}
        self._result: Any = None

    def start(
        self,
        host: DriverContext,
        function: dict[str, Any],
        input: Any,
        retries: list[RetryPolicy],
        cache: tuple[Any, int | None] | None,
        parent_run_id: UUID | None,
    ) -> None:
        callbacks = host.callbacks.copy()
        callbacks.parent_run_id = parent_run_id
        self._result = host.configurable[CONFIG_KEY_CALL](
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

    def ended(self, lane: int, ending: bytes, verdict: int | None) -> None:
        if waiting := self._endings.pop(lane, None):
            self._verdict = verdict
            with contextlib.suppress(InvalidStateError):
                waiting.set_result(ending)

    def cancel(self) -> None:
        self._result.cancel()

    def close(self) -> None:
        self._verdict = None
        for waiting in list(self._endings.values()):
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
            with self._lane() as (host, ending):
                return host.settle(self._desk.open(Payload(ending.result())))

        async def arun(*args: Any, **kwargs: Any) -> Any:
            with self._lane() as (host, ending):
                return host.settle(self._desk.open(Payload(await asyncio.wrap_future(ending))))

        stub: Any = arun if self._desk.asynchronous else run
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
        desk, host = self._desk, DriverContext(get_config())
        lane = next(desk.lane_numbers)
        self._verdict = None
        ending = self._endings[lane] = Future()
        if desk.closed:
            raise _over()
        desk.hosts[lane] = host
        self._order(next(self._given)).set_result({"lane": lane, "job": host.capture()})
        try:
            yield host, ending
        finally:
            del desk.hosts[lane]
            if self._endings.pop(lane, None):
                desk.tell(Frame(frames.STOP_LANE, lane=lane))


def _over() -> AmazeGraphError:
    return AmazeGraphError("The attempt that started this task has ended without it.")
