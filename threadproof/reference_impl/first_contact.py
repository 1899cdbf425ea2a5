"""The first connection to a database server: makes a missing database, and learns what it is."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import URL

from threadproof.errors import DatabaseError
from threadproof.reference_impl import drivers, urls

_UNKNOWN_DATABASE = 1049


@dataclass(frozen=True)
class ServerFacts:
    behind_pooler: bool = False
    version: tuple[int, ...] = ()
    collation: str = ""


async def meet(url: URL, timeout: float, create: bool = True) -> ServerFacts:
    if url.drivername == "sqlite":
        return ServerFacts()
    import asyncpg
    import pymysql

    try:
        async with asyncio.timeout(timeout):
            return await (_meet_mysql if url.drivername == "mysql" else _meet_postgres)(url, create)
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, pymysql.MySQLError) as error:
        reason = str(error) or f"no answer in {timeout:g} s"
        raise DatabaseError(f"Can't use the database at {urls.shown(url)}: {reason}") from None


async def _meet_postgres(url: URL, create: bool) -> ServerFacts:
    import asyncpg

    dsn = drivers.asyncpg_dsn(url)
    try:
        connection = await asyncpg.connect(dsn, statement_cache_size=0)
    except asyncpg.InvalidCatalogNameError:
        if not create:
            raise
        maintenance = await asyncpg.connect(dsn, database="postgres")
        name = str(url.database).replace('"', '""')
        try:
            # Another replica may be making it at this moment.
            with suppress(asyncpg.DuplicateDatabaseError, asyncpg.UniqueViolationError):
                await maintenance.execute(f'CREATE DATABASE "{name}"')
        finally:
            maintenance.terminate()
        connection = await asyncpg.connect(dsn, statement_cache_size=0)
    try:
        # A pooler such as PgBouncer announces a process id of its own making.
        real_process = await connection.fetchval("SELECT pg_backend_pid()")
        return ServerFacts(behind_pooler=real_process != connection.get_server_pid())
    finally:
        connection.terminate()


async def _meet_mysql(url: URL, create: bool) -> ServerFacts:
    import aiomysql
    import pymysql

    connection = await aiomysql.connect(**{**drivers.aiomysql_arguments(url), "db": None})
    try:
        cursor = await connection.cursor()
        version = tuple(int(part) for part in connection.get_server_info().split(".")[:2])
        try:
            await connection.select_db(url.database)
        except pymysql.OperationalError as error:
            if error.args[0] != _UNKNOWN_DATABASE or not create:
                raise
            name = str(url.database).replace("`", "``")
            exact = "utf8mb4_0900_bin" if version >= (8, 0) else "utf8mb4_bin"
            await cursor.execute(f"CREATE DATABASE IF NOT EXISTS `{name}` COLLATE {exact}")
            await connection.select_db(url.database)
        await cursor.execute("SELECT @@collation_database")
        (collation,) = await cursor.fetchone()
        return ServerFacts(version=version, collation=collation)
    finally:
        connection.close()
