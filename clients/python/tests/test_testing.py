"""`holdfast.testing` and its pytest plugin, used as an application's tests use them."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import closing

import psycopg
import pytest
from manual import find_code_block
from service import BINARY_PATH, CREATE_PROTECTED_TABLE, wait_until

from holdfast import (
    AsyncClient,
    Client,
    Forbidden,
    LeaseLost,
    StaleFencingToken,
    exclusive,
    permit,
    translate_database_errors,
)
from holdfast.testing import SetupError, get_service, migrate_database, run_service

ENABLE_PLUGIN = find_code_block("docs/testing.md", "python", "pytest_plugins")


@pytest.fixture(autouse=True)
def set_binary_path(monkeypatch):
    monkeypatch.setenv("HOLDFAST_BIN", str(BINARY_PATH))


@pytest.fixture
def empty_database_url(service, database, dataset):
    """A new database. Dropping it fails if a service is still connected to it."""
    database.execute(f"CREATE DATABASE test_{dataset}")
    yield service.database_url.replace("///postgres?", f"///test_{dataset}?")
    database.execute(f"DROP DATABASE test_{dataset}")


@pytest.fixture
def running_service(empty_database_url):
    with run_service(empty_database_url) as running_service:
        yield running_service


def run_pytest(directory, conftest, tests):
    (directory / "conftest.py").write_text(conftest)
    (directory / "test_application.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "-W", "error"]
    return subprocess.run(
        command, cwd=directory, capture_output=True, text=True, check=False
    ).stdout


def test_job_and_guard_detect_a_lost_lock_at_once(running_service, empty_database_url):
    is_notified = threading.Event()
    with (
        Client() as client,
        client.job(exclusive("other")) as unaffected_job,
        pytest.raises(StaleFencingToken),
        client.job(exclusive("well"), on_lost=lambda _: is_notified.set()) as job,
        translate_database_errors(),
        closing(psycopg.connect(empty_database_url)) as connection,
        connection.transaction(),
    ):
        connection.execute(*job.require_locks_sql())
        running_service.lose_feature_locks("well")
        assert (job.held, unaffected_job.held) == (False, True)
        assert is_notified.wait(5)


@pytest.mark.anyio
async def test_curation_scopes_detect_a_lost_lock_at_once(running_service):
    async with AsyncClient() as client, client.batch([1, 2]) as batch:
        running_service.lose_dataset_lock(1)
        assert (batch.lost, list(batch)) == ({1: None}, [2])
        with pytest.raises(LeaseLost, match="dataset 3"):
            async with client.editing(3) as session:
                running_service.lose_dataset_lock(3)
                assert not session.held


def test_losing_a_lock_that_nobody_holds_is_an_error(running_service):
    with pytest.raises(LookupError, match="feature 'well'"):
        running_service.lose_feature_locks("well")
    with pytest.raises(LookupError, match="dataset 1"):
        running_service.lose_dataset_lock(1)


def test_release_all_locks_covers_every_kind_and_token(running_service):
    admin = running_service.client
    with Client(running_service.url, admin.create_token("app", "application").token) as application:
        application.acquire_feature_locks("writer", permit("a", "createObservation"))
        with pytest.raises(Forbidden):
            application.list_tokens()
    admin.acquire_feature_locks("job", exclusive("b"))
    admin.acquire_lock(1, on_behalf_of="alice")
    admin.acquire_locks([1, 2], on_behalf_of="alice", run_id="run")
    running_service.release_all_locks()
    assert (admin.list_locked_features(), admin.list_active_locks()) == ([], [])


def test_deployed_service_and_database_are_not_used(service, admin, feature, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", service.database_url)
    monkeypatch.setenv("HOLDFAST_URL", service.url)
    monkeypatch.setenv("HOLDFAST_DATA_DIR", str(service.directory / "data"))
    admin.get_me()  # Opens a connection to the deployed service.
    with run_service() as running_service:
        admin.acquire_feature_locks("job", exclusive(feature))
        assert get_service().client.get_feature_status(feature).locked
        assert os.environ["HOLDFAST_URL"] == running_service.url
    assert not admin.get_feature_status(feature).locked
    assert os.environ["HOLDFAST_URL"] == service.url


@pytest.mark.parametrize("path", ["app?", "latest?", "?", "test_app?dbname=app&", "app?user=test&"])
def test_database_without_test_in_its_name_is_refused(path, tmp_path):
    database_url = f"postgresql:///{path}host={tmp_path}"
    with pytest.raises(SetupError, match="refusing to use the database"):
        migrate_database(database_url)
    with pytest.raises(SetupError, match="refusing to use the database"), run_service(database_url):
        pass


def test_failure_to_start_includes_the_services_error(service):
    database_url = service.database_url.replace("///postgres?", "///test_missing?")
    with pytest.raises(SetupError, match=r"(?s)migrate` exited.*test_missing"):
        migrate_database(database_url)
    with (
        pytest.raises(SetupError, match=r"(?s)serve` exited.*test_missing"),
        run_service(database_url),
    ):
        pass


def test_missing_binary_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("HOLDFAST_BIN", str(tmp_path / "missing"))
    with pytest.raises(SetupError, match="missing is not an executable file"), run_service():
        pass
    monkeypatch.delenv("HOLDFAST_BIN")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="not on the PATH"), run_service():
        pass


def test_service_stops_when_python_is_killed(empty_database_url, database, dataset):
    code = f"""
        import os, signal, holdfast.testing
        with holdfast.testing.run_service({empty_database_url!r}):
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert subprocess.call([sys.executable, "-c", textwrap.dedent(code)]) == -signal.SIGKILL
    query = "SELECT 1 FROM pg_stat_activity WHERE datname = %s"
    wait_until(lambda: not database.execute(query, [f"test_{dataset}"]).fetchone())


def test_plugin_runs_the_manuals_test_and_isolates_tests(tmp_path, service):
    tests = f"""
import holdfast, pytest

module_client = holdfast.Client()

def test_request_without_the_fixture_is_refused():
    with pytest.raises(holdfast.testing.SetupError, match="holdfast_service"):
        holdfast.Client({service.url!r}, "token").get_me()

@pytest.mark.parametrize("holder", ["first", "second"])
def test_leaves_a_lock(holdfast_service, holder):
    module_client.acquire_feature_locks(holder, holdfast.exclusive("well-7"))

{find_code_block("docs/testing.md", "python", "lose_feature_locks")}
"""
    output = run_pytest(tmp_path, ENABLE_PLUGIN, tests)
    assert "= 4 passed in" in output, output


def test_plugin_runs_on_the_projects_database(tmp_path, empty_database_url):
    conftest = f"""
import psycopg, pytest
{ENABLE_PLUGIN}

@pytest.fixture(scope="session")
def empty_database_url():
    return {empty_database_url!r}

def run_migrations(database_url):
    with psycopg.connect(database_url) as connection:
        connection.execute({CREATE_PROTECTED_TABLE!r})

{find_code_block("docs/testing.md", "python", "migrate_database")}
"""
    tests = """
import holdfast, psycopg, pytest

def test_write_is_blocked(holdfast_service, holdfast_database_url):
    holdfast_service.client.acquire_feature_locks("job", holdfast.shared("well-7"))
    with pytest.raises(psycopg.Error, match="blocked"), psycopg.connect(holdfast_database_url) as db:
        db.execute("INSERT INTO observations VALUES ('well-7', current_date, 1)")
"""
    output = run_pytest(tmp_path, conftest, tests)
    assert "= 1 passed in" in output, output


def test_project_that_does_not_name_the_plugin_does_not_import_the_library(tmp_path):
    tests = "import sys\ndef test_modules(): assert 'holdfast' not in sys.modules"
    output = run_pytest(tmp_path, "", tests)
    assert "= 1 passed in" in output, output
