"""How AmazeGraph's costs grow. Each study has a broker of its own, and yields its figures."""

from collections.abc import Callable, Iterator

from benchmarks.growth import crowds, durable, fleet, kinds, options, serving, sizes, tools
from benchmarks.growth.figure import Figure

STUDIES: dict[str, Callable[[], Iterator[Figure]]] = {
    "kinds": kinds.calls,
    "state-size": sizes.state,
    "history": sizes.history,
    "shared-document": sizes.shared_document,
    "wide-fan-out": crowds.fan_out,
    "waiting-calls": crowds.waiting_calls,
    "redis-cost": crowds.redis_cost,
    "run-log": crowds.run_log,
    "batches": options.batches,
    "encryption": options.encryption,
    "workers": fleet.scaling,
    "idle-workers": fleet.idle,
    "durable-runs": durable.runs,
    "open-streams": serving.open_streams,
    "tools": tools.commands,
    "pages": tools.dashboard,
}
