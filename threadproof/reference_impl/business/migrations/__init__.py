"""Brings the business database to the current schema, with Alembic."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from threadproof.errors import DatabaseError

HEAD = "0001"  # lets an up-to-date server start without importing Alembic
VERSION_TABLE = "tp_schema_version"

# Replicas that start together take turns. PostgreSQL's lock is the transaction's, for PgBouncer.
_TAKE_TURN = {
    "sqlite": (["BEGIN IMMEDIATE"], "COMMIT"),
    "mysql": (["SELECT GET_LOCK('tp_schema', 3600)"], "SELECT RELEASE_LOCK('tp_schema')"),
}
_TAKE_TURN_ON_POSTGRES = (["BEGIN", "SELECT pg_advisory_xact_lock(7401)"], "COMMIT")


def current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


@contextmanager
def alone(connection: Connection) -> Iterator[None]:
    """No other replica is changing the schema meanwhile."""
    before, after = _TAKE_TURN.get(connection.dialect.name, _TAKE_TURN_ON_POSTGRES)
    for statement in before:
        connection.exec_driver_sql(statement)
    yield
    connection.exec_driver_sql(after)


def upgrade(connection: Connection) -> None:
    revision = current_revision(connection)
    if revision == HEAD:
        return
    if revision and revision > HEAD:
        raise DatabaseError(f"The database has schema {revision}, from a newer Threadproof.")
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with alone(connection):
        command.upgrade(config, "head")
