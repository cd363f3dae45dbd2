"""A Django test runner that installs holdfast in the test database, and runs the service on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any
from unittest import TestSuite, mock
from urllib.parse import quote, urlencode

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models.signals import pre_migrate
from django.test import SimpleTestCase, TransactionTestCase
from django.test.runner import DiscoverRunner, ParallelTestSuite

from ._process import find_binary, migrate_database
from ._service import Service, block_other_services, run_service

_FORWARDED_PARAMETERS = ("hostaddr", "options", "sslmode", "sslrootcert", "sslcert", "sslkey")


class Runner(DiscoverRunner):
    """Set `TEST_RUNNER = "holdfast.testing.django.Runner"`, or inherit from it in your runner."""

    _test_database_url: str | None = None

    def run_tests(self, *args: Any, **kwargs: Any) -> int:
        with block_other_services():
            return super().run_tests(*args, **kwargs)

    def setup_databases(self, **kwargs: Any) -> Any:
        if not kwargs.get("aliases", True):  # Tests that use no database need no binary.
            return super().setup_databases(**kwargs)
        with migrate_test_databases() as urls_by_alias:
            old_config = super().setup_databases(**kwargs)
        self._test_database_url = urls_by_alias.get(DEFAULT_DB_ALIAS)
        return old_config

    def run_suite(self, suite: TestSuite, **kwargs: Any) -> Any:
        if self._test_database_url is None:  # No selected test uses the default database.
            return super().run_suite(suite, **kwargs)
        if isinstance(suite, ParallelTestSuite):
            # Django sends this method's `__func__` to the workers.
            suite.run_subsuite = MethodType(_run_subsuite_with_service, suite)
            return super().run_suite(suite, **kwargs)
        with serve_test_database(self._test_database_url):
            return super().run_suite(suite, **kwargs)


@contextmanager
def migrate_test_databases() -> Iterator[dict[str, str]]:
    """Installs holdfast's schema in each PostgreSQL database, just before Django migrates it.

    Yields a dictionary that receives the URL of each such database, by alias.
    """
    find_binary()  # Fails now, because Django would not drop a database that it had created.
    urls_by_alias: dict[str, str] = {}

    def install_schema(using: str, **_: object) -> None:
        # Django sends the signal once per application.
        if using not in urls_by_alias and connections[using].vendor == "postgresql":
            urls_by_alias[using] = _build_database_url(using)
            migrate_database(urls_by_alias[using])

    pre_migrate.connect(install_schema)
    try:
        yield urls_by_alias
    finally:
        pre_migrate.disconnect(install_schema)


@contextmanager
def serve_test_database(database_url: str) -> Iterator[None]:
    """Runs the service, and releases its locks after each test of Django's test classes."""
    with (
        run_service(database_url) as service,
        _release_locks_before_teardown(service, SimpleTestCase),
        # Its teardown flushes the tables with TRUNCATE, which a remaining lock would block.
        _release_locks_before_teardown(service, TransactionTestCase),
    ):
        # A database that was kept from an interrupted run may still have live locks.
        service.release_all_locks()
        yield


@contextmanager
def _release_locks_before_teardown(
    service: Service, test_class: type[SimpleTestCase]
) -> Iterator[None]:
    # Django has no public hook between a test's cleanups and the flush. pytest-django calls this
    # method too.
    post_teardown = vars(test_class)["_post_teardown"]

    def release_locks_and_tear_down(test_case: SimpleTestCase) -> None:
        try:
            service.release_all_locks()
        finally:
            post_teardown(test_case)

    with mock.patch.object(test_class, "_post_teardown", release_locks_and_tear_down):
        yield


def _run_subsuite_with_service(arguments: Any) -> Any:
    """Runs one test class in a worker of `--parallel`, which has its own copy of the database."""
    with serve_test_database(_build_database_url(DEFAULT_DB_ALIAS)):
        return ParallelTestSuite.run_subsuite(arguments)


def _build_database_url(alias: str) -> str:
    connection = connections[alias]
    connection.ensure_connection()
    # The open connection has the values that the driver chose for omitted settings.
    info = connection.connection.info
    configured = connection.get_connection_params()
    parameters = {"host": info.host, "port": info.port, "user": info.user} | {
        name: configured[name] for name in _FORWARDED_PARAMETERS if name in configured
    }
    if info.password:
        parameters["password"] = info.password
    return f"postgresql:///{quote(info.dbname, safe='')}?{urlencode(parameters, quote_via=quote)}"
