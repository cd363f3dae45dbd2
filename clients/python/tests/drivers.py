"""One function per database driver, each of which runs a transaction in that driver's usual way.

Each function executes the SQL string `statement`, calls `before_commit` and commits.
"""

import asyncio
from contextlib import closing
from functools import partial

import asyncpg
import django.conf
import django.db.transaction
import psycopg
import psycopg2
import sqlalchemy
import sqlalchemy.ext.asyncio
import sqlalchemy.orm
from psycopg.conninfo import conninfo_to_dict


def run_with_psycopg(database_url, statement, before_commit):
    with psycopg.connect(database_url) as connection, connection.transaction():
        connection.execute(statement)
        before_commit()


def run_with_psycopg2(database_url, statement, before_commit):
    with closing(psycopg2.connect(database_url)) as connection, connection:
        connection.cursor().execute(statement)
        before_commit()


def run_with_asyncpg(database_url, statement, before_commit):
    async def run_transaction():
        connection = await asyncpg.connect(database_url)
        try:
            async with connection.transaction():
                await connection.execute(statement)
                before_commit()
        finally:
            await connection.close()

    asyncio.run(run_transaction())


def run_with_django(database_url, statement, before_commit):
    if not django.conf.settings.configured:
        parameters = conninfo_to_dict(database_url)
        database_settings = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": parameters["dbname"],
            "USER": parameters["user"],
            "HOST": parameters["host"],
        }
        django.conf.settings.configure(DATABASES={"default": database_settings})
        django.setup()
    connection = django.db.connection
    with closing(connection), django.db.transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement)
        connection.check_constraints()  # Runs SET CONSTRAINTS ALL IMMEDIATE, as loaddata does.
        before_commit()


def run_with_sqlalchemy(driver_name, database_url, statement, before_commit):
    url = sqlalchemy.make_url(database_url).set(drivername=f"postgresql+{driver_name}")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with sqlalchemy.orm.Session(engine) as session, session.begin():
        session.execute(sqlalchemy.text(statement))
        before_commit()


def run_with_async_sqlalchemy(driver_name, database_url, statement, before_commit):
    async def run_transaction():
        url = sqlalchemy.make_url(database_url).set(drivername=f"postgresql+{driver_name}")
        engine = sqlalchemy.ext.asyncio.create_async_engine(url, poolclass=sqlalchemy.NullPool)
        async with sqlalchemy.ext.asyncio.AsyncSession(engine) as session, session.begin():
            await session.execute(sqlalchemy.text(statement))
            before_commit()

    asyncio.run(run_transaction())


TRANSACTION_RUNNERS = {
    "psycopg": run_with_psycopg,
    "psycopg2": run_with_psycopg2,
    "asyncpg": run_with_asyncpg,
    "django": run_with_django,
    "sqlalchemy+psycopg": partial(run_with_sqlalchemy, "psycopg"),
    "sqlalchemy+psycopg2": partial(run_with_sqlalchemy, "psycopg2"),
    "async-sqlalchemy+psycopg": partial(run_with_async_sqlalchemy, "psycopg"),
    "async-sqlalchemy+asyncpg": partial(run_with_async_sqlalchemy, "asyncpg"),
}
