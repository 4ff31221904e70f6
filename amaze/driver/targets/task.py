"""The proxy of a `@task`. LangGraph schedules, retries and caches it as it would the target."""

import copy
from typing import Any

from amaze.driver.targets import function
from amaze.driver.targets.endpoint import Endpoint


def proxy(task: Any, endpoint: Endpoint) -> Any:
    copied = copy.copy(task)
    copied.func = copied.__wrapped__ = function.proxy(task.func, endpoint)
    return copied
