"""The pytest plugin. It has no entry point, so only a project that names it loads it."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from ._service import Service, block_other_services, run_service, running_services


def pytest_configure(config: pytest.Config) -> None:
    stack = ExitStack()
    config.add_cleanup(stack.close)
    stack.enter_context(block_other_services())


@pytest.fixture(scope="session")
def holdfast_database_url() -> str | None:
    """The service's database. None means a temporary one. Override it to use your test database."""
    return None


@pytest.fixture(scope="session")
def holdfast_service(holdfast_database_url: str | None) -> Iterator[Service]:
    """A real holdfast service, which every client uses. Its locks are released after each test."""
    with run_service(holdfast_database_url) as service:
        yield service


@pytest.fixture(autouse=True)
def _release_holdfast_locks() -> Iterator[None]:
    yield
    if running_services:
        running_services[-1].release_all_locks()
