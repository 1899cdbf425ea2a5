"""Runs the repository's functions on a server, on a SQLite file, or in memory."""

import asyncio
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Concatenate

from sqlalchemy import URL, Connection, StaticPool, create_engine, exc
from sqlalchemy.schema import CreateIndex, CreateTable

from threadproof.reference_impl import drivers, first_contact, urls
from threadproof.reference_impl.business import schema
from threadproof.reference_impl.pool import Pool, unavailable
from threadproof.reference_impl.refusals import Refusal
from threadproof.reference_impl.settings import DatabaseSettings

NAME = "business database"
_DEADLOCK = 1213
_DEFAULT_DEADLINE = 30


class Database(ABC):
    kind: str

    async def run[**P, T](
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For reads, and for a write of one statement."""
        return await self._lend(lambda connection: work(connection, *args, **kwargs), False)

    async def transact[**P, T](
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def bound(connection: Connection) -> T:
            return work(connection, *args, **kwargs)

        return await self._lend(lambda connection: _in_transaction(connection, bound), True)

    async def maintain[T](self, work: Callable[[Connection], T]) -> T:
        """For schema changes, which take as long as they take."""
        return await self._lend(work, True)

    @abstractmethod
    async def _lend[T](self, work: Callable[[Connection], T], writes: bool) -> T: ...

    @abstractmethod
    async def close(self) -> None: ...


def _in_transaction[T](connection: Connection, work: Callable[[Connection], T]) -> T:
    # SQLite has no row locks; taking its one write lock at once does their job.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.dialect.name == "sqlite" else "BEGIN"
    )
    try:
        result = work(connection)
    except Refusal, exc.IntegrityError:
        connection.exec_driver_sql("ROLLBACK")
        raise
    connection.exec_driver_sql("COMMIT")
    return result


def _despite_deadlocks[T](
    connection: Connection, work: Callable[[Connection], T], tries: int = 5
) -> T:
    """InnoDB can deadlock even a lone statement with a delete, and rolls one of them back."""
    try:
        return work(connection)
    except exc.OperationalError as error:
        if tries and error.orig and error.orig.args[0] == _DEADLOCK:
            return _despite_deadlocks(connection, work, tries - 1)
        raise


class ServerDatabase(Database):
    def __init__(self, settings: DatabaseSettings, behind_pooler: bool = False) -> None:
        self.kind = settings.backend
        url = urls.parse(settings.url).set(drivername=self.kind)
        deadline = settings.command_timeout
        if self.kind == "mysql":
            driver = drivers.with_aiomysql(url)
            deadline = deadline or _DEFAULT_DEADLINE
        else:
            driver = drivers.with_asyncpg(url, deadline, behind_pooler)
        self.pool = Pool(
            NAME,
            driver,
            deadline,
            settings.pool_timeout,
            pool_size=settings.pool_size,
            max_overflow=settings.max_overflow,
            pool_recycle=settings.pool_recycle,
        )

    async def _lend[T](self, work: Callable[[Connection], T], writes: bool) -> T:
        return await self.pool.lend(lambda connection: _despite_deadlocks(connection, work))

    async def maintain[T](self, work: Callable[[Connection], T]) -> T:
        return await self.pool.lend(work, patient=True)

    async def close(self) -> None:
        await self.pool.close()


class FileDatabase(Database):
    """Hands a whole function to a thread: one hand-over, where an async driver needs dozens."""

    kind = "sqlite"

    def __init__(self, url: URL, deadline: float) -> None:
        self._deadline = deadline
        arguments = drivers.sqlite_arguments(url, deadline)
        self._engine = create_engine(
            url, connect_args=arguments, isolation_level="AUTOCOMMIT", hide_parameters=True
        )
        self._writer = ThreadPoolExecutor(1, "sqlite-writer")
        self._readers = ThreadPoolExecutor(4, "sqlite-reader")

    async def _lend[T](self, work: Callable[[Connection], T], writes: bool) -> T:
        return await self._in_thread(
            work, self._writer if writes else self._readers, self._deadline
        )

    async def maintain[T](self, work: Callable[[Connection], T]) -> T:
        return await self._in_thread(work, self._writer, None)

    async def _in_thread[T](
        self, work: Callable[[Connection], T], threads: Executor, deadline: float | None
    ) -> T:
        def connected() -> T:
            with self._engine.connect() as connection:
                return work(connection)

        try:
            async with asyncio.timeout(deadline):
                return await asyncio.get_running_loop().run_in_executor(threads, connected)
        except exc.IntegrityError:
            raise
        except (TimeoutError, exc.DBAPIError, sqlite3.Error) as error:
            raise unavailable(NAME, error) from error

    async def close(self) -> None:
        for threads in (self._writer, self._readers):
            threads.shutdown(cancel_futures=True)
        self._engine.dispose()


class MemoryDatabase(Database):
    """The guests' threads and runs. Nothing here waits, so it runs on the event loop."""

    kind = "memory"

    def __init__(self) -> None:
        self._engine = create_engine(
            "sqlite://", poolclass=StaticPool, isolation_level="AUTOCOMMIT", hide_parameters=True
        )
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA temp_store=MEMORY")  # or a big sort spills to disk
            for table in schema.tables.sorted_tables:
                connection.execute(CreateTable(table))
                # Without the one space of ids, each guest has its own.
                for index in table.indexes - {schema.one_space_of_ids}:
                    connection.execute(CreateIndex(index))

    async def _lend[T](self, work: Callable[[Connection], T], writes: bool) -> T:
        with self._engine.connect() as connection:
            return work(connection)

    async def close(self) -> None:
        self._engine.dispose()


async def connect(settings: DatabaseSettings, create: bool = True) -> Database:
    url = urls.parse(settings.url)
    if settings.backend == "sqlite":
        return FileDatabase(url, settings.command_timeout or _DEFAULT_DEADLINE)
    if settings.backend == "opengauss":
        drivers.require_opengauss_dialect()
    facts = await first_contact.meet(url, settings.pool_timeout, create)
    return ServerDatabase(settings, facts.behind_pooler)
