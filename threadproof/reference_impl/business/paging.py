"""Walks a whole table by its primary key, which sorts the same way on every database."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, and_, or_, select, true, tuple_

Key = tuple[Any, ...]
PAGE_ROWS = 500


def key_of(table: Table, row: Row[Any]) -> Key:
    return tuple(row._mapping[column] for column in table.primary_key)


def _after(connection: Connection, table: Table, key: Key | None) -> ColumnElement[bool]:
    columns = list(table.primary_key)
    if key is None:
        return true()
    if connection.dialect.name != "mysql":
        return tuple_(*columns) > key
    # MySQL uses no index to compare tuples.
    ties = [column == value for column, value in zip(columns, key, strict=True)]
    return or_(*(and_(*ties[:at], columns[at] > key[at]) for at in range(len(key))))


def page(connection: Connection, table: Table, after: Key | None) -> Sequence[Row[Any]]:
    following = select(table).where(_after(connection, table, after))
    return connection.execute(following.order_by(*table.primary_key).limit(PAGE_ROWS)).all()
