"""The running test service, and the redirection of every client to it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import _background
from .._connections import Connections
from .._ids import FeatureId, split_into_chunks
from ..client import Client
from ..scopes.lease_manager import refresh_all_leases
from ._process import SetupError, run_process

# The innermost `run_service` block is last.
running_services: list["Service"] = []


class Service:
    """The service that `run_service` started."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token
        """An admin token."""
        self.client = Client(url, token)
        """An admin client, with which a test can act as another holder."""

    def lose_feature_locks(self, feature: FeatureId) -> None:
        """Force-releases the feature's locks and permits, and makes this process's jobs detect it.

        Raises `LookupError` if there are none, since the test would then not test a loss.
        """
        if not self.client.force_release_feature(feature):
            raise LookupError(f"feature {feature!r} has no lock or permit to lose")
        _background.run_blocking(refresh_all_leases())

    def lose_dataset_lock(self, dataset: int) -> None:
        """Like `lose_feature_locks`, for the curation lock of `dataset`."""
        if not self.client.force_release_lock(dataset).released:
            raise LookupError(f"dataset {dataset!r} has no lock to lose")
        _background.run_blocking(refresh_all_leases())

    def release_all_locks(self) -> None:
        """Force-releases every feature lock, write permit and curation lock."""
        for token_name in {process.token_name for process in self.client.list_feature_processes()}:
            self.client.force_release_process(token_name)
        dataset_ids = [lock.dataset_id for lock in self.client.list_active_locks()]
        for chunk in split_into_chunks(dataset_ids):
            self.client.force_release_locks(chunk)
        _background.run_blocking(refresh_all_leases())


@contextmanager
def run_service(database_url: str | None = None) -> Iterator[Service]:
    """Runs a service on the test database `database_url`, or else on a temporary database.

    Inside the block, every client in this process sends its requests to that service, and
    subprocesses inherit its HOLDFAST_URL and HOLDFAST_TOKEN.
    """
    with run_process(database_url) as (url, token):
        service = Service(url, token)
        admin_connections = service.client._connections

        def redirect(connections: Connections) -> Connections:
            # A client that names the test service keeps its own token, and so its role.
            return connections if connections.url == admin_connections.url else admin_connections

        with service.client, _redirect_clients(redirect, url, token):
            running_services.append(service)
            try:
                yield service
            finally:
                running_services.remove(service)


def get_service() -> Service:
    """Returns the running test service. Raises `SetupError` if there is none."""
    if not running_services:
        raise SetupError(
            "no holdfast test service is running. With pytest, request the fixture"
            " holdfast_service. With Django, the test must use the default database."
        )
    return running_services[-1]


@contextmanager
def block_other_services() -> Iterator[None]:
    """Makes every request raise `SetupError`, except inside a nested `run_service` block."""
    # The placeholders let a module create a client on import. `.invalid` is a reserved domain.
    with _redirect_clients(
        lambda _: get_service().client._connections, "http://holdfast.invalid", "placeholder"
    ):
        yield


@contextmanager
def _redirect_clients(
    redirect: Callable[[Connections], Connections], url: str, token: str
) -> Iterator[None]:
    variables = {"HOLDFAST_URL": url, "HOLDFAST_TOKEN": token}
    previous_variables = {name: os.environ.get(name) for name in variables}
    previous_redirect, Connections.redirect = Connections.redirect, redirect
    os.environ.update(variables)
    try:
        yield
    finally:
        Connections.redirect = previous_redirect
        for name, value in previous_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
