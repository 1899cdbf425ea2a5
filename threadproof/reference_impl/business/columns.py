"""Column types and SQL that mean the same on every database."""

from typing import Any

from sqlalchemy import Boolean, Dialect, Integer, LargeBinary, String, Text, TypeDecorator
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _Utf8Bytes(TypeDecorator[str]):
    impl = mysql.VARBINARY
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode()


def exact_text(characters: int) -> String:
    """Compares and sorts as Python does. Even MySQL's `_bin` collations ignore trailing spaces."""
    in_code_point_order = Text(collation="C")
    return (
        String(characters)
        .with_variant(_Utf8Bytes(4 * characters), "mysql")
        .with_variant(in_code_point_order, "postgresql")  # openGauss's dialect has this name too
    )


JSON_TEXT = Text().with_variant(mysql.MEDIUMTEXT(charset="ascii"), "mysql")
BYTES = LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql")
DIGEST = LargeBinary().with_variant(mysql.BINARY(16), "mysql")


class position(FunctionElement[int]):
    """Where some bytes start within a column, from 1, or 0 if they are not there."""

    type = Integer()
    inherit_cache = True


@compiles(position)
def _position(element: position, compiler: SQLCompiler, **options: Any) -> str:
    within, sought = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name in ("sqlite", "mysql"):
        return f"instr({within}, {sought})"
    return f"position({sought} IN {within})"


class one_of_few(FunctionElement[bool]):
    """`column IN (subquery)`, looked up from the subquery's side whatever the statistics say."""

    type = Boolean()
    inherit_cache = True
    _is_implicitly_boolean = True  # or `= 1` is appended, and no index is used


@compiles(one_of_few)
def _one_of_few(element: one_of_few, compiler: SQLCompiler, **options: Any) -> str:
    column, subquery = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "postgresql":
        return f"{column} = ANY(ARRAY{subquery})"
    return f"{column} IN {subquery}"
