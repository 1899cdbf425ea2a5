"""What can be checked of openGauss without a server. test_opengauss.py runs this with the extra."""

import importlib

import pytest
from sqlalchemy import create_mock_engine
from sqlalchemy.sql import Executable

from threadproof.reference_impl import configuration
from threadproof.reference_impl.business import runs, schema, search, threads, users
from threadproof.reference_impl.business.database import ServerDatabase

FIRST_SCHEMA = "threadproof.reference_impl.business.migrations.versions.0001_first_schema"


@pytest.fixture
def engine():
    loaded = configuration.load(
        database="opengauss://app:secret@db.invalid:5432/chat?sslmode=require",
        checkpointer="memory",
        environment={
            "THREADPROOF_DATABASE__POOL_SIZE": "3",
            "THREADPROOF_DATABASE__MAX_OVERFLOW": "2",
            "THREADPROOF_DATABASE__POOL_TIMEOUT": "7",
        },
    )
    return ServerDatabase(loaded.settings.database).pool.engine


def test_pool_settings(engine):
    pool = engine.pool
    assert type(engine.dialect).__name__ == "OpenGaussDialect_asyncpg"
    assert engine.dialect.name == "postgresql"  # which picks our column types, and Alembic's DDL
    assert (pool.size(), pool._max_overflow, pool.timeout(), pool._recycle) == (3, 2, 7, 1800)


async def test_what_the_driver_is_given(engine, monkeypatch):
    given = {}

    async def connect(**arguments):
        given.update(arguments)
        raise ConnectionRefusedError

    monkeypatch.setattr("asyncpg.connect", connect)
    with pytest.raises(ConnectionRefusedError):
        await engine.connect()
    dsn = "postgresql://app:secret@db.invalid:5432/chat?sslmode=require"
    assert given == {"dsn": dsn, "command_timeout": 30}


def ddl(tables, dialect):
    statements = []
    recorder = create_mock_engine(
        "opengauss+asyncpg://",
        lambda statement, *_, **__: statements.append(str(statement.compile(dialect=dialect))),
    )
    tables.create_all(recorder, checkfirst=False)
    return sorted(" ".join(statement.split()) for statement in statements)


def test_tables(engine):
    statements = ddl(schema.tables, engine.dialect)
    (of_threads,) = [each for each in statements if each.startswith("CREATE TABLE tp_threads")]

    assert 'id TEXT COLLATE "C" NOT NULL' in of_threads
    assert "digests BYTEA NOT NULL" in of_threads
    assert "SERIAL" not in str(statements)
    assert "CREATE UNIQUE INDEX tp_threads_by_id ON tp_threads (id)" in statements
    assert "CREATE INDEX tp_runs_by_lease ON tp_runs (lease) WHERE lease IS NOT NULL" in statements
    assert statements == ddl(importlib.import_module(FIRST_SCHEMA).tables, engine.dialect)


class Recorder:
    """Stands where a connection would, and finds nothing."""

    def __init__(self, dialect):
        self.dialect = dialect
        self.statements = []

    def execute(self, statement, values=None):
        self.statements.append(" ".join(str(statement.compile(dialect=self.dialect)).split()))
        return self

    def one(self):
        return [0]

    def all(self):
        return []

    def first(self):
        return None


def test_search_and_lock(engine):
    connection = Recorder(engine.dialect)
    search.search(connection, search.Filter("ann", {"a": 1, "b": None}), search.Page())
    threads.get(connection, "ann", "thread", lock=True)
    *_, page, lock = connection.statements

    assert page.count("position(") == 2 and "::BYTEA IN tp_threads.digests) < 1" in page
    assert "ORDER BY tp_threads.updated DESC, tp_threads.id DESC LIMIT $" in page
    assert lock.endswith("FOR UPDATE")


@pytest.mark.parametrize("repository", [threads, runs, users])
def test_statements_use_nothing_that_came_after_postgresql_9_2(engine, repository):
    """openGauss grew from that version."""
    statements = [each for each in vars(repository).values() if isinstance(each, Executable)]
    assert statements
    for statement in statements:
        sql = str(statement.compile(dialect=engine.dialect))
        assert not [word for word in ("ON CONFLICT", "JSONB", "LATERAL", "SKIP") if word in sql]
