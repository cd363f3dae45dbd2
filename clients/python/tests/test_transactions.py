"""Jobs and write permits together with transactions on a protected table."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest
from manual import find_code_block
from service import ADMIN_TOKEN, wait_until

from holdfast import (
    FeatureLocked,
    StaleFencingToken,
    WriteBlocked,
    exclusive,
    permit,
    shared,
    translate_database_errors,
)

INSERT_OBSERVATION = "INSERT INTO observations VALUES (%s, '2020-01-01', %s)"


def fetch_values(database, feature_id):
    query = "SELECT value FROM observations WHERE feature_id = %s"
    return [value for (value,) in database.execute(query, [feature_id])]


@contextmanager
def start_python(env, *arguments):
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-u", *arguments], env=env, text=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_only_a_transaction_with_the_jobs_token_writes(application, database, features):
    *sources, target = features
    with application.job(shared(sources), exclusive(target)) as job:
        with pytest.raises(WriteBlocked), translate_database_errors():
            database.execute(INSERT_OBSERVATION, [target, 1])

        job.release(sources[0])
        with database.transaction():
            database.execute(*job.guard_sql(target, "createObservation"))
            database.execute(INSERT_OBSERVATION, [target, 2])
            database.execute(*job.require_locks_sql())
    assert fetch_values(database, target) == [2]


def test_require_locks_fails_after_a_source_is_lost(application, admin, database, features):
    *sources, target = features
    with (
        pytest.raises(StaleFencingToken) as caught,
        application.job(shared(sources), exclusive(target)) as job,
        translate_database_errors(),
        database.transaction(),
    ):
        database.execute(*job.guard_sql(target, "createObservation"))
        database.execute(INSERT_OBSERVATION, [target, 1])
        admin.force_release_feature(sources[0])
        database.execute(*job.require_locks_sql())
        pytest.fail("require_locks succeeded")
    assert (caught.value.feature_id, caught.value.fencing_token) == (sources[0], job.fencing_token)
    assert fetch_values(database, target) == []


def test_worker_paused_past_its_lease_blocks_nobody_and_cannot_commit(
    service, admin, database, features
):
    source, target, _ = features
    code = f"""
        import os, signal, holdfast, psycopg
        locks = holdfast.shared({source!r}) + holdfast.exclusive({target!r})
        try:
            with (
                holdfast.Client().job(locks, ttl=3) as job,
                holdfast.translate_database_errors(),
                psycopg.connect(os.environ["DATABASE_URL"]) as connection,
            ):
                connection.execute(*job.guard_sql({target!r}, "createObservation"))
                connection.execute({INSERT_OBSERVATION!r}, [{target!r}, 1])
                connection.execute(*job.require_locks_sql())
                os.kill(os.getpid(), signal.SIGSTOP)
        except holdfast.LeaseLost as error:
            print(type(error).__name__)
    """
    with start_python(service.build_client_env(ADMIN_TOKEN), "-c", textwrap.dedent(code)) as worker:
        assert os.WIFSTOPPED(os.waitpid(worker.pid, os.WUNTRACED)[1]), worker.stderr.read()
        # Granted when the worker's lease expires, although its transaction is still open.
        with admin.job(exclusive([source, target]), wait=60):
            pass
        worker.send_signal(signal.SIGCONT)
        stdout, stderr = worker.communicate()
    assert stdout == "StaleFencingToken\n", stderr
    assert fetch_values(database, target) == []


def test_open_import_blocks_no_lock(application, database, feature):
    imported_ids = [f"{feature}/{index}" for index in range(200)]
    with database.transaction():
        database.cursor().executemany(
            INSERT_OBSERVATION, [(feature_id, 1) for feature_id in imported_ids]
        )
        with application.job(exclusive([feature, *imported_ids])) as job:
            assert job.held
    assert fetch_values(database, imported_ids[-1]) == [1]


def test_import_under_permits_commits_and_conflicting_lock_is_refused(
    application, database, features
):
    with application.job(permit(features, "createObservation")), database.transaction():
        database.execute(INSERT_OBSERVATION, [features[0], 1])
        with pytest.raises(FeatureLocked), application.job(exclusive(features[0])):
            pass
    assert fetch_values(database, features[0]) == [1]


def test_readme_query_finds_the_blocked_features(application, database, features):
    code = find_code_block("clients/python/README.md", "python", "find_blocked_features")
    variables = {"connection": database, "feature_ids": features}
    with application.job(shared(features[0]), shared(features[1], "observationDeletion")):
        exec(code, variables)  # noqa: S102
    assert variables["blocked_ids"] == {features[0]}


def test_manuals_import_example_waits_for_permits_and_commits(service, tokens, admin, database):
    page_path = "docs/writing-safely.md"
    # The page's table has the same name as the `database` fixture's, so it gets its own schema.
    with database.transaction():
        database.execute("CREATE SCHEMA manual; SET LOCAL search_path = manual")
        database.execute(find_code_block(page_path, "sql", "holdfast.protect("))
    env = service.build_client_env(tokens["application"]) | {"PGOPTIONS": "-c search_path=manual"}

    admin.acquire_feature_locks("calculation", shared("well-3"))
    with start_python(env, "-c", find_code_block(page_path, "python", "permit(")) as process:
        wait_until(lambda: admin.get_feature_status("well-3").waiting or process.poll() is not None)
        admin.release_feature_locks("calculation")
        _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert database.execute("SELECT count(*) FROM manual.observations").fetchone() == (3,)
    assert not admin.get_feature_status("well-3").writing
