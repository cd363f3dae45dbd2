"""The conversion of SQLSTATEs HF001 and HF002 to typed errors, with each real driver."""

import pickle
import subprocess
import sys
from functools import partial

import asyncpg
import psycopg
import pytest
from drivers import TRANSACTION_RUNNERS

from holdfast import (
    BlockedFeature,
    LeaseLost,
    StaleFencingToken,
    WriteBlocked,
    convert_database_error,
    exclusive,
    shared,
    translate_database_errors,
)
from holdfast.models import LostLock

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture(params=TRANSACTION_RUNNERS)
def run_transaction(request, service):
    return partial(TRANSACTION_RUNNERS[request.param], service.database_url)


@pytest.fixture
def blocked_insert(admin, feature):
    """An INSERT statement that a lock blocks."""
    admin.acquire_feature_locks("holder", shared(feature))
    return build_insert([feature])


def build_insert(feature_ids):
    rows = ", ".join(f"('{feature_id}', '2020-01-01', 1)" for feature_id in feature_ids)
    return f"INSERT INTO observations VALUES {rows}"


def fail_before_commit():
    pytest.fail("the statement succeeded, but was expected to raise an error")


@pytest.mark.parametrize("fails_at", ["statement", "commit"])
def test_hf001_becomes_write_blocked(run_transaction, admin, features, fails_at):
    expected = []

    def lock_two_features():
        for feature_id, ttl in [(features[0], 600), (features[1], 300)]:
            locks = shared(feature_id, "observationCreation")
            (lock,) = admin.acquire_feature_locks("holder", locks, ttl=ttl)
            expected.append(BlockedFeature(feature_id, ["observationCreation"], lock.expires_at))

    if fails_at == "statement":
        lock_two_features()
    before_commit = lock_two_features if fails_at == "commit" else fail_before_commit
    with pytest.raises(WriteBlocked) as caught, translate_database_errors():
        run_transaction(build_insert(features), before_commit)

    error = caught.value
    assert (error.operation, error.blocked_count) == ("createObservation", 2)
    assert (
        sorted(error.blocked, key=lambda blocked: blocked.blocked_until, reverse=True) == expected
    )
    assert error.blocked_until == expected[0].blocked_until
    assert "createObservation" in str(error)
    assert str(error) in str(error.__cause__)


@pytest.mark.parametrize("fails_at", ["statement", "commit"])
def test_hf002_becomes_stale_fencing_token(run_transaction, admin, feature, fails_at):
    token = admin.acquire_feature_locks("holder", exclusive(feature))[0].fencing_token
    force_release = partial(admin.force_release_feature, feature)

    if fails_at == "statement":
        force_release()
    before_commit = force_release if fails_at == "commit" else fail_before_commit
    statement = f"SELECT holdfast.guard('{feature}', 'createObservation', {token})"
    with pytest.raises(LeaseLost) as caught, translate_database_errors():
        run_transaction(statement, before_commit)

    error = caught.value
    assert isinstance(error, StaleFencingToken)
    assert (error.feature_id, error.fencing_token) == (feature, token)
    assert (error.why, error.features) == ("taken", [LostLock(feature)])
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


@pytest.mark.parametrize(
    "raise_options",
    [
        """ERRCODE = '22000', DETAIL = '{"featureId": "a", "fencingToken": 1}'""",
        "ERRCODE = 'HF001'",
        "ERRCODE = 'HF002', DETAIL = 'not JSON'",
    ],
    ids=["other SQLSTATE", "no DETAIL", "other DETAIL"],
)
def test_other_database_error_is_not_converted(run_transaction, raise_options):
    statement = f"DO $$ BEGIN RAISE 'unrelated error' USING {raise_options}; END $$"
    with pytest.raises(Exception, match="unrelated error") as caught, translate_database_errors():
        run_transaction(statement, fail_before_commit)
    assert convert_database_error(caught.value) is None


def test_write_blocked_lists_100_features_and_counts_all(admin, database, feature):
    feature_ids = [f"{feature}/{index}" for index in range(150)]
    with (
        admin.job(shared(feature_ids)),
        pytest.raises(WriteBlocked) as caught,
        translate_database_errors(),
    ):
        database.execute(build_insert(feature_ids))
    assert (caught.value.blocked_count, len(caught.value.blocked)) == (150, 100)


def test_converted_error_has_its_cause_and_can_be_pickled(database, blocked_insert):
    with pytest.raises(psycopg.Error) as caught:
        database.execute(blocked_insert)
    error = convert_database_error(caught.value)
    assert error.__cause__ is caught.value
    assert convert_database_error(error) is error
    assert pickle.loads(pickle.dumps(error)).blocked == error.blocked


def test_nested_translation_converts_once(database, blocked_insert):
    with pytest.raises(WriteBlocked) as caught, translate_database_errors():
        translate_database_errors()(database.execute)(blocked_insert)
    assert isinstance(caught.value.__cause__, psycopg.Error)


def test_applications_own_exception_is_not_replaced(database, blocked_insert):
    with pytest.raises(RuntimeError), translate_database_errors():
        try:
            database.execute(blocked_insert)
        except psycopg.Error as error:
            raise RuntimeError("the import failed") from error


def test_decorator_translates_on_every_call(database, blocked_insert):
    @translate_database_errors()
    def fetch_row(statement):
        return database.execute(statement).fetchone()

    assert (fetch_row.__name__, fetch_row(statement="SELECT 1")) == ("fetch_row", (1,))
    with pytest.raises(WriteBlocked):
        fetch_row(blocked_insert)


@pytest.mark.anyio
async def test_async_decorator_and_context_manager_translate(service, blocked_insert):
    connection = await asyncpg.connect(service.database_url)

    @translate_database_errors()
    async def fetch_value(statement):
        return await connection.fetchval(statement)

    try:
        assert await fetch_value("SELECT 1") == 1
        with pytest.raises(WriteBlocked):
            await fetch_value(blocked_insert)
        with pytest.raises(WriteBlocked):
            async with translate_database_errors(), connection.transaction():
                await connection.execute(blocked_insert)
    finally:
        await connection.close()


def test_decorator_rejects_generator_functions():
    def generate_rows():
        yield

    async def generate_rows_async():
        yield

    for function in (generate_rows, generate_rows_async):
        with pytest.raises(TypeError, match="generator function"):
            translate_database_errors()(function)


def test_library_imports_no_driver():
    code = "import holdfast, sys; print(*sys.modules)"
    module_names = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "holdfast" in module_names
    assert module_names.isdisjoint(["psycopg", "psycopg2", "asyncpg", "django", "sqlalchemy"])
