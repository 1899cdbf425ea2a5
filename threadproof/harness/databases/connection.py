"""The harness's own connections to a database. They never pass through a tap."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

import psycopg
import pymysql

from threadproof.errors import DatabaseError
from threadproof.harness.databases.storage import PRODUCTS, Address

CONNECT_SECONDS = 10


@contextmanager
def cursor_on(address: Address) -> Iterator[Any]:
    """A cursor in autocommit mode. A driver's failure to connect becomes a DatabaseError."""
    try:
        connection = _postgres(address) if address.kind == "postgres" else _mysql(address)
    except (psycopg.Error, pymysql.Error, OSError) as error:
        raise DatabaseError(
            f"can't connect to {PRODUCTS[address.kind]} at {address.location}: "
            + driver_reason(error)
        ) from None
    with closing(connection), connection.cursor() as cursor:
        yield cursor


def execute(address: Address, statement: str) -> list[tuple[Any, ...]]:
    with cursor_on(address) as cursor:
        try:
            cursor.execute(statement)
        except (psycopg.Error, pymysql.Error) as error:
            raise DatabaseError(
                f"{PRODUCTS[address.kind]} at {address.location} refused {statement}: "
                + driver_reason(error)
            ) from None
        return list(cursor.fetchall()) if cursor.description else []


def driver_reason(error: Exception) -> str:
    return str(error.args[-1] if error.args else error).splitlines()[0].rpartition("failed: ")[2]


def _postgres(address: Address) -> Any:
    # URLs written for asyncpg say `ssl` where libpq says `sslmode`.
    options = [("sslmode" if key == "ssl" else key, mode) for key, mode in parse_qsl(address.query)]
    url = replace(address, name=address.name or "postgres", query=urlencode(options)).url
    return psycopg.connect(url, autocommit=True, connect_timeout=CONNECT_SECONDS)


def _mysql(address: Address) -> Any:
    options = {key.lower().replace("-", "_"): value for key, value in parse_qsl(address.query)}
    mode = options.get("ssl_mode", options.get("sslmode", "")).lower()
    tls = None
    if mode.startswith(("require", "verify")) or "ssl_ca" in options:
        tls = ssl.create_default_context(cafile=options.get("ssl_ca"))
        tls.check_hostname = mode.endswith(("identity", "full"))
        if mode.startswith("require"):
            tls.verify_mode = ssl.CERT_NONE
    return pymysql.connect(
        host=address.host,
        port=address.port,
        user=address.user,
        password=address.password.encode(),
        database=address.name or None,
        charset="utf8mb4",
        ssl=tls,
        autocommit=True,
        connect_timeout=CONNECT_SECONDS,
        read_timeout=120,
    )
