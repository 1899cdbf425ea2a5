"""One of a server's two stores, seen from the side: its tables can be listed, locked, searched."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import psycopg
import pymysql

from threadproof.errors import DatabaseError
from threadproof.harness.databases.connection import cursor_on, driver_reason
from threadproof.harness.databases.storage import Address
from threadproof.harness.probes.tap import Tap

LOCK_WAIT_SECONDS = 20

_LIST_TABLES = {
    "sqlite": "SELECT 'main', name FROM sqlite_master "
    "WHERE type = 'table' AND name NOT LIKE 'sqlite_%' AND sql NOT LIKE 'CREATE VIRTUAL%'",
    "postgres": "SELECT schemaname, tablename FROM pg_tables "
    "WHERE schemaname NOT IN ('pg_catalog', 'information_schema')",
    "mysql": "SELECT table_schema, table_name FROM information_schema.tables "
    "WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'",
}


@dataclass(frozen=True)
class Store:
    """The methods block, so call them through `asyncio.to_thread` while requests are in flight."""

    location: Address | Path  # a path is a SQLite file
    checkpoint_tables: Sequence[str]  # patterns; every other table is a business table
    holds_checkpoints: bool
    tap: Tap | None = None  # only where the server's connections to this store can be told apart

    @property
    def kind(self) -> str:
        return "sqlite" if isinstance(self.location, Path) else self.location.kind

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        """A DB-API cursor in autocommit mode, which bypasses the tap."""
        try:
            if isinstance(self.location, Address):
                with cursor_on(self.location) as cursor:
                    yield cursor
            else:
                with closing(_open_sqlite(self.location)) as connection:
                    yield connection.cursor()
        except (sqlite3.Error, psycopg.Error, pymysql.Error) as error:
            store = "checkpoint store" if self.holds_checkpoints else "business database"
            raise DatabaseError(f"can't probe the {store}: {driver_reason(error)}") from None

    def tables(self) -> list[str]:
        with self.cursor() as cursor:
            return list(self._tables(cursor))

    def row_counts(self) -> dict[str, int]:
        with self.cursor() as cursor:
            return {
                name: _rows(cursor, f"SELECT COUNT(*) FROM {quoted}")[0][0]
                for name, quoted in self._tables(cursor).items()
            }

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Block reads and writes of this store's tables. SQLite in WAL mode still allows reads."""
        with self.cursor() as cursor:
            tables = self._tables(cursor).values()
            if not tables:
                raise DatabaseError("can't lock a store that has no tables yet")
            if self.kind == "sqlite":
                cursor.execute("BEGIN EXCLUSIVE")
            elif self.kind == "postgres":
                cursor.execute(f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'")
                cursor.execute("BEGIN")
                cursor.execute(f"LOCK TABLE {', '.join(tables)} IN ACCESS EXCLUSIVE MODE")
            else:
                cursor.execute(f"SET SESSION lock_wait_timeout = {LOCK_WAIT_SECONDS}")
                cursor.execute(f"LOCK TABLES {', '.join(f'{table} WRITE' for table in tables)}")
            yield  # closing the connection releases the lock

    def tables_holding(self, word: str) -> list[str]:
        """The tables in which any column, of text, JSON or bytes, holds this word."""
        with self.cursor() as cursor:
            return [
                name
                for name, quoted in self._tables(cursor).items()
                if self._holds(cursor, quoted, word.encode().hex())
            ]

    def _holds(self, cursor: Any, table: str, word_in_hex: str) -> bool:
        cursor.execute(f"SELECT * FROM {table} LIMIT 0")
        columns = [(self._quote(column[0]), column[1]) for column in cursor.description]
        cursor.fetchall()
        found = " OR ".join(self._contains(*column, word_in_hex) for column in columns)
        return bool(columns and _rows(cursor, f"SELECT 1 FROM {table} WHERE {found} LIMIT 1"))

    def _contains(self, column: str, column_type: object, word_in_hex: str) -> str:
        if self.kind == "postgres":
            is_bytes = column_type == psycopg.postgres.types["bytea"].oid
            content = column if is_bytes else f"convert_to({column}::text, 'UTF8')"
            return f"position(decode('{word_in_hex}', 'hex') IN {content}) > 0"
        as_bytes = "BLOB" if self.kind == "sqlite" else "BINARY"
        return f"INSTR(CAST({column} AS {as_bytes}), x'{word_in_hex}') > 0"

    def _tables(self, cursor: Any) -> dict[str, str]:
        """Each of this store's tables by name, with its quoted form."""
        tables: dict[str, str] = {}
        for schema, name in sorted(_rows(cursor, _LIST_TABLES[self.kind])):
            is_checkpoints = any(fnmatchcase(name, pattern) for pattern in self.checkpoint_tables)
            if is_checkpoints == self.holds_checkpoints:
                label = f"{schema}.{name}" if name in tables else name
                tables[label] = f"{self._quote(schema)}.{self._quote(name)}"
        return tables

    def _quote(self, name: str) -> str:
        mark = "`" if self.kind == "mysql" else '"'
        return mark + name.replace(mark, mark * 2) + mark


def _open_sqlite(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{file.absolute().as_uri()}?mode=rw",  # never create it
        uri=True,
        timeout=LOCK_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


def _rows(cursor: Any, query: str) -> list[tuple[Any, ...]]:
    cursor.execute(query)
    return list(cursor.fetchall())
