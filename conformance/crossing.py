"""A pytest plugin that runs the worker, and notes the tests in which a call crosses to it."""

from collections.abc import Generator

import pytest

from conformance import results, shims, worker


def pytest_configure() -> None:
    shims.install()


@pytest.fixture(scope="session", autouse=True)
def conformance_worker() -> None:
    worker.start()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    with worker.one_test() as calls:
        try:
            yield
        finally:
            if calls:
                item.user_properties.append(results.CROSSED)
