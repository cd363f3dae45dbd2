"""The pytest plugin for pytest-django, which runs the service on Django's test database."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest
from django.db import DEFAULT_DB_ALIAS

from ._service import Service, get_service
from .django import migrate_test_databases, serve_test_database
from .pytest_plugin import _release_holdfast_locks, pytest_configure

# pytest finds a plugin's hooks and fixtures among its attributes, imported ones included.
__all__ = ["_release_holdfast_locks", "holdfast_service", "pytest_configure"]


# A hook, because an override of `django_db_setup` could not run code before the original.
@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, object, object]:
    if request.fixturename != "django_db_setup":
        return (yield)
    with migrate_test_databases() as urls_by_alias:
        result = yield
    if DEFAULT_DB_ALIAS in urls_by_alias:
        stack = ExitStack()
        # Finalizers run in reverse order, so the service stops before the database is dropped.
        request.addfinalizer(stack.close)
        stack.enter_context(serve_test_database(urls_by_alias[DEFAULT_DB_ALIAS]))
    return result


@pytest.fixture
def holdfast_service(db: None) -> Service:
    """A real holdfast service, which every client uses. Its locks are released after each test."""
    return get_service()
