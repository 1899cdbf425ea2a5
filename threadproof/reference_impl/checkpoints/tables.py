"""The little that has to be done in the savers' own tables, because their interface lacks it."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, column, insert, literal, select, table, text

from threadproof.reference_impl.checkpoints.backend import Journal


def _names(connection: Connection) -> tuple[str, ...]:
    """Checkpoints, their writes, and their values where those are kept apart."""
    if connection.dialect.name == "sqlite":
        return "checkpoints", "writes"
    return "checkpoints", "checkpoint_writes", "checkpoint_blobs"


def erase(connection: Connection, key: str, journal: Journal) -> None:
    at_place = "checkpoint_ns = :p0 AND checkpoint_id = :p1"
    deletions: list[tuple[str, Iterable[tuple[Any, ...]]]] = [
        # Newest first, so that a reader in between sees an earlier, whole state.
        (at_place, reversed(journal.checkpoints)),
        (at_place, journal.writes),
        ("checkpoint_ns = :p0 AND channel = :p1 AND version = :p2", journal.blobs),
    ]
    for name, (condition, rows) in zip(_names(connection), deletions, strict=False):
        statement = text(f"DELETE FROM {name} WHERE thread_id = :key AND {condition}")
        for row in rows:
            values = {f"p{index}": value for index, value in enumerate(row)}
            connection.execute(statement, {"key": key, **values})
    connection.commit()


def copy(connection: Connection, source: str, destination: str) -> None:
    """Checkpoints go first, so that a run in progress can't leave one without its values."""
    for name in _names(connection):
        names = connection.exec_driver_sql(f"SELECT * FROM {name} LIMIT 0").keys()
        rows = table(name, *map(column, names))
        renamed = [literal(destination) if c.name == "thread_id" else c for c in rows.c]
        copied = select(*renamed).where(rows.c.thread_id == source)
        connection.execute(insert(rows).from_select(list(names), copied))
    connection.commit()


def keys(connection: Connection) -> list[str]:
    return list(connection.scalars(text("SELECT DISTINCT thread_id FROM checkpoints")))


def make_comparisons_exact(connection: Connection) -> None:
    """Under MySQL's default collation, Rene would read René's memories in the graphs' store."""
    inexact = text(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND "
        "table_name IN ('checkpoints', 'checkpoint_blobs', 'checkpoint_writes', 'store') AND "
        "table_collation != 'utf8mb4_0900_bin'"
    )
    for name in connection.scalars(inexact).all():
        connection.exec_driver_sql(
            f"ALTER TABLE {name} CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin"
        )
