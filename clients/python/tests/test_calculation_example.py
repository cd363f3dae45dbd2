"""The Django example, and through it the Django test runner and the pytest-django plugin."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from manual import find_code_block
from psycopg.conninfo import conninfo_to_dict
from service import BINARY_PATH, REPOSITORY_ROOT

EXAMPLE_PATH = "examples/calculation-job"


@pytest.fixture(scope="module")
def role(database):
    """A role that may create databases, and is not a superuser."""
    database.execute("DROP ROLE IF EXISTS survey; CREATE ROLE survey LOGIN CREATEDB")
    return "survey"


@pytest.fixture
def run_script(service, database, role, tmp_path):
    """Returns a function that runs a shell script in a copy of the example, and returns its output."""
    directory = shutil.copytree(REPOSITORY_ROOT / EXAMPLE_PATH, tmp_path / "example")
    (tmp_path / "holdfast").symlink_to(Path(BINARY_PATH).resolve())
    env = {
        "PATH": os.pathsep.join(
            [str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]
        ),
        "PGHOST": conninfo_to_dict(service.database_url)["host"],
        "PGUSER": role,
    }

    def run_script(script):
        command = ["bash", "-ec", f"exec 2>&1; {script}"]
        result = subprocess.run(
            command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True, check=False
        )
        assert result.returncode == 0, result.stdout
        return result.stdout

    yield run_script
    database.execute("DROP DATABASE IF EXISTS survey")
    query = "SELECT datname FROM pg_database WHERE datname LIKE 'test_survey%'"
    assert database.execute(query).fetchall() == []


def test_readme_runs_the_tests_with_both_runners(run_script):
    output = run_script(find_code_block(f"{EXAMPLE_PATH}/README.md", "sh", "manage.py test"))
    assert "Ran 6 tests" in output
    assert "= 6 passed in" in output


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python manage.py test --parallel 2", "Ran 6 tests"),
        ("python manage.py test --keepdb; " * 2 + "dropdb test_survey", "Using existing test"),
        ("pytest -n 2", "= 6 passed in"),
    ],
    ids=["parallel", "keepdb", "xdist"],
)
def test_runner_options(run_script, script, expected):
    assert expected in run_script(script)


def test_pytest_functions_get_the_service_and_may_leave_locks(run_script, tmp_path):
    (tmp_path / "example/test_functions.py").write_text("""
import holdfast, pytest
from survey.models import Well

@pytest.mark.parametrize("holder", ["first", "second"])
def test_leaves_a_lock_on_a_committed_row(holdfast_service, transactional_db, holder):
    well = Well.objects.create(code="north")
    holdfast_service.client.acquire_feature_locks(holder, holdfast.exclusive(well.feature_id))
""")
    assert "= 2 passed in" in run_script("pytest test_functions.py")


def test_django_test_classes_behave_as_the_manual_says(run_script, tmp_path):
    (tmp_path / "example/test_classes.py").write_text("""
import holdfast
from django.db import connection
from django.test import SimpleTestCase, TestCase
from holdfast.testing import get_service
from survey.models import Observation

class LeftoverLockTests(SimpleTestCase):
    def test_first(self):
        get_service().client.acquire_feature_locks(self.id(), holdfast.exclusive("well/north"))

    test_second = test_first

class RememberedTokenTests(TestCase):
    fixtures = ["wells"]

    def test_token_outlives_its_job(self):
        with get_service().client.job(holdfast.exclusive("well/north")) as job:
            connection.cursor().execute(*job.guard_sql("well/north", "modifyObservation"))
            Observation.objects.update(value=5)
        with self.assertRaises(holdfast.StaleFencingToken), holdfast.translate_database_errors():
            Observation.objects.update(value=6)
""")
    assert "Ran 3 tests" in run_script("python manage.py test test_classes")


def test_tests_without_a_database_start_no_service(run_script, tmp_path):
    (tmp_path / "example/test_simple.py").write_text("""
import django.test, holdfast.testing

class Tests(django.test.SimpleTestCase):
    def test_request_is_refused(self):
        self.assertRaises(holdfast.testing.SetupError, holdfast.Client().get_me)
""")
    output = run_script(
        "export HOLDFAST_BIN=missing; python manage.py test test_simple; pytest test_simple.py"
    )
    assert "Ran 1 test" in output
    assert "= 1 passed in" in output


def test_missing_binary_is_reported_and_leaves_no_database(run_script):
    output = run_script(
        "export HOLDFAST_BIN=missing; ! python manage.py test && ! pytest --tb=line"
    )
    assert "HOLDFAST_BIN=missing is not an executable file" in output


def test_readme_runs_the_job_and_migrations_are_reversible(run_script, service):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    output = run_script(f"""
        export HOLDFAST_LISTEN={address} HOLDFAST_URL=http://{address}
        trap 'kill $!; wait' EXIT
        {find_code_block(f"{EXAMPLE_PATH}/README.md", "sh", "createdb")}
        python manage.py makemigrations --check
        python manage.py migrate survey 0001
    """)
    assert "days written to mean: 1" in output
    with psycopg.connect(service.database_url, dbname="survey") as connection:
        values = connection.execute("SELECT value FROM survey_observation WHERE well_id = 3")
        assert values.fetchall() == [(2,)]
        assert connection.execute("SELECT * FROM holdfast.protected_tables").fetchall() == []
