"""Fixtures: the service, a proxy, a client per role, a database and unused ids."""

import itertools
import os
import tempfile

import psycopg
import pytest
from proxy import Proxy
from service import ADMIN_TOKEN, CREATE_PROTECTED_TABLE, Service

from holdfast import Client

# Each test gets a range of 100 ids.
_id_ranges = itertools.count(1000, 100)


@pytest.fixture(scope="session")
def service():
    # In /tmp and world-readable, because PostgreSQL runs as another user if the tests run as root.
    with tempfile.TemporaryDirectory(prefix="holdfast-python-", dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        service = Service(directory)
        service.start()
        yield service
        service.stop()


@pytest.fixture
def instance(service, tmp_path):
    """A second instance on the same database, for a test to stop and start."""
    instance = Service(tmp_path, service.database_url)
    instance.start()
    yield instance
    instance.kill()


@pytest.fixture
def proxy(service):
    with Proxy(service) as proxy:
        yield proxy
        proxy.shutdown()
    assert not proxy.pending_faults, "an injected fault matched no request"


@pytest.fixture(scope="session")
def admin(service):
    """A client that bypasses the proxy, for setting up and inspecting the service's state."""
    with Client(service.url, ADMIN_TOKEN) as client:
        yield client


@pytest.fixture(scope="session")
def tokens(admin):
    roles = ["viewer", "curator", "agent", "application"]
    return {role: admin.create_token(role, role).token for role in roles}


@pytest.fixture(scope="session")
def database(service):
    """An autocommit connection to the service's database, with a protected table."""
    with psycopg.connect(service.database_url, autocommit=True) as connection:
        connection.execute(CREATE_PROTECTED_TABLE)
        yield connection


@pytest.fixture
def agent(proxy, tokens):
    with Client(proxy.url, tokens["agent"]) as client:
        yield client


@pytest.fixture
def application(proxy, tokens):
    with Client(proxy.url, tokens["application"]) as client:
        yield client


@pytest.fixture
def datasets():
    """Three dataset ids that no other test uses."""
    first_id = next(_id_ranges)
    return [first_id, first_id + 1, first_id + 2]


@pytest.fixture
def dataset(datasets):
    return datasets[0]


@pytest.fixture
def features():
    return [f"well/{next(_id_ranges)}" for _ in range(3)]


@pytest.fixture
def feature(features):
    return features[0]


@pytest.fixture
def anyio_backend():
    return "asyncio"
