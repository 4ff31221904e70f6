"""A pytest plugin that keeps the in-memory tests, and drops those that need a server."""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from langchain_core.language_models import base

_NEED_A_SERVER = {
    "test_delta_channel_benchmark.py",
    "test_prune_postgres.py",
    "test_response_format_integration.py",
    "test_responses_spec.py",
    "test_return_direct_spec.py",
}
_RUN_SHELLS = {"test_shell_execution_policies.py", "test_shell_tool.py"}
"""Their tool's state holds a live shell, and they are slow."""
_BACKEND_FIXTURES = (
    "sync_checkpointer",
    "async_checkpointer",
    "cache",
    "sync_store",
    "async_store",
)

# Their conftest imports these even when NO_DOCKER is set.
for _module in (
    "langgraph.checkpoint.postgres",
    "langgraph.checkpoint.postgres.aio",
    "langgraph.store.postgres",
    "psycopg",
    "psycopg_pool",
):
    sys.modules[_module] = MagicMock()

# They compare a model's metadata with what it holds where `langchain` is not installed.
base._get_langchain_version = lambda: None  # type: ignore[assignment]


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    return collection_path.name in _NEED_A_SERVER | _RUN_SHELLS or None


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = filter(_is_in_memory, items)


def _is_in_memory(item: pytest.Item) -> bool:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return all(parameters.get(name) in (None, "memory", "in_memory") for name in _BACKEND_FIXTURES)
