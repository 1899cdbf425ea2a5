"""What differs between the database drivers: how to connect, and how to give a connection up."""

import os
import select
import socket
import sqlite3
import ssl
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from threadproof.errors import InputError


@dataclass(frozen=True)
class Driver:
    url: URL
    connect_args: dict[str, Any]
    errors: tuple[type[Exception], ...]
    is_dead: Callable[[Any], bool]  # without a round trip
    sever: Callable[[Any], object]  # wakes whoever waits on the connection, with an error


def asyncpg_dsn(url: URL) -> str:
    # asyncpg would send these libpq options to the server as settings.
    for_asyncpg = url.difference_update_query(["connect_timeout", "channel_binding"])
    return for_asyncpg.set(drivername="postgresql").render_as_string(hide_password=False)


def with_asyncpg(url: URL, command_timeout: float | None, behind_pooler: bool) -> Driver:
    import asyncpg

    arguments: dict[str, Any] = {"dsn": asyncpg_dsn(url), "command_timeout": command_timeout}
    if behind_pooler:
        # The next statement may meet another server connection, which lacks the named ones.
        arguments["statement_cache_size"] = arguments["prepared_statement_cache_size"] = 0
        arguments["prepared_statement_name_func"] = lambda: ""
    elif url.drivername == "postgres":
        # Every statement is written for one index. Until a grown table is analysed, the planner
        # would rather sort or scan it. A pooler refuses settings, and JIT would fire on these.
        arguments["server_settings"] = {"enable_sort": "off", "enable_seqscan": "off", "jit": "off"}
    dialect = "opengauss" if url.drivername == "opengauss" else "postgresql"
    return Driver(
        URL.create(f"{dialect}+asyncpg"),
        arguments,
        (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError),
        is_dead=lambda connection: connection.is_closed(),
        sever=lambda connection: connection.terminate(),
    )


def require_opengauss_dialect() -> None:
    if find_spec("opengauss_sqlalchemy") is None:
        raise InputError(
            "The opengauss backend needs Threadproof's `opengauss` extra: "
            "install it with pip install '.[opengauss]'."
        )


def with_psycopg(url: URL, behind_pooler: bool) -> Driver:
    import psycopg

    def is_dead(connection: Any) -> bool:
        if connection.closed:
            return True
        # An idle connection has something to read only when the server has said goodbye.
        poller = select.poll()
        poller.register(connection.fileno(), select.POLLIN)
        return bool(poller.poll(0))

    def sever(connection: Any) -> None:
        # Cancelling would make psycopg wait for the very server that has stalled.
        with socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)

    arguments = {"prepare_threshold": None if behind_pooler else 0}
    return Driver(
        url.set(drivername="postgresql+psycopg"), arguments, (psycopg.Error,), is_dead, sever
    )


def aiomysql_arguments(url: URL) -> dict[str, Any]:
    options = {key.replace("-", "_").lower(): str(value) for key, value in url.query.items()}
    options.pop("charset", None)
    authority = options.pop("ssl_ca", None)
    mode = options.pop("ssl_mode", options.pop("sslmode", "verify_ca" if authority else "disabled"))
    arguments = {
        "host": url.host or "localhost",
        "port": url.port or 3306,
        "user": url.username,
        # The driver encodes a password as Latin-1, and the server expects UTF-8.
        "password": (url.password or "").encode().decode("latin-1"),
        "db": url.database,
        "unix_socket": options.pop("unix_socket", None),
        "ssl": _tls(mode.lower(), authority),
        "charset": "utf8mb4",
        # No gap locks, so writers of different threads never wait for each other.
        "init_command": "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    }
    if options:
        raise InputError(f"The MySQL URL has an option that is not supported: {min(options)}.")
    return arguments


def _tls(mode: str, authority: str | None) -> ssl.SSLContext | None:
    if mode in ("disabled", "disable"):
        return None
    if mode not in ("required", "require", "verify_ca", "verify_identity"):
        raise InputError("ssl-mode must be DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY.")
    context = ssl.create_default_context(cafile=authority)
    context.check_hostname = mode == "verify_identity"
    if not mode.startswith("verify"):
        context.verify_mode = ssl.CERT_NONE
    return context


def with_aiomysql(url: URL) -> Driver:
    import pymysql

    # LangGraph's saver relies on IF NOT EXISTS and INSERT IGNORE, and MySQL remarks on each.
    warnings.filterwarnings("ignore", "Duplicate entry|Table .* already exists", module="aiomysql")
    return Driver(
        URL.create("mysql+aiomysql"),
        aiomysql_arguments(url),
        (pymysql.MySQLError,),
        is_dead=lambda connection: connection.closed or connection._reader.at_eof(),
        # close() would wait for unsent bytes, which a stalled server never takes.
        sever=lambda connection: connection._writer.transport.abort(),
    )


class DurableSqlite(sqlite3.Connection):
    """Readers don't wait for the writer, and a commit is flushed before it returns."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        try:
            self.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        except sqlite3.Error:
            self.close()
            raise


def sqlite_arguments(url: URL, timeout: float) -> dict[str, Any]:
    file = Path(str(url.database))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(mode=0o600)
    except OSError as error:
        raise InputError(f"Can't write {file}: {error.strerror}.") from None
    return {"timeout": timeout, "factory": DurableSqlite}


def with_aiosqlite(url: URL, timeout: float) -> Driver:
    # A file can't stall silently, and SQLite's own timeout ends a wait for its lock.
    return Driver(
        url.set(drivername="sqlite+aiosqlite"),
        sqlite_arguments(url, timeout),
        (sqlite3.Error,),
        is_dead=lambda _: False,
        sever=lambda _: None,
    )
