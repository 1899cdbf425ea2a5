"""Checkpoints on SQLite, PostgreSQL or MySQL.

Each call gets a pooled connection and a saver of its own. A shared saver would make all runs wait
for its one lock, and a connection that we hold is one that we can give up at the deadline.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore, Op, Result
from sqlalchemy import URL, Connection, text
from sqlalchemy.util import await_only

from threadproof.errors import DatabaseError, InputError
from threadproof.reference_impl import drivers, first_contact, urls
from threadproof.reference_impl.checkpoints import tables
from threadproof.reference_impl.checkpoints.backend import Backend, Journal, MemoryBackend, Saver
from threadproof.reference_impl.first_contact import ServerFacts
from threadproof.reference_impl.pool import Pool, unavailable
from threadproof.reference_impl.settings import CheckpointerSettings

NAME = "checkpoint store"


@dataclass
class _AsBlob:
    """Makes a saver store a plain value as a blob, where it would put it in a JSON column."""

    value: Any


class _Serializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return super().dumps_typed(obj.value if isinstance(obj, _AsBlob) else obj)


def _json_column_would_spoil(value: Any) -> bool:
    """MySQL alters some doubles; PostgreSQL turns 1e23 into an integer, and refuses NUL."""
    return isinstance(value, float) or (isinstance(value, str) and "\0" in value)


def _classes(kind: str) -> tuple[Any, Any]:
    if kind == "postgres":
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
        from langgraph.store.postgres.aio import AsyncPostgresStore

        return AsyncPostgresSaver, AsyncPostgresStore
    if kind == "mysql":
        from langgraph.store.mysql.aio import AIOMySQLStore

        from threadproof.reference_impl.checkpoints.mysql import MySQLSaver

        return MySQLSaver, AIOMySQLStore
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.store.sqlite.aio import AsyncSqliteStore

    return AsyncSqliteSaver, AsyncSqliteStore


def _refuse_unfit_mysql(facts: ServerFacts) -> None:
    if not (8, 0) <= facts.version < (9, 6):
        raise InputError(
            f"MySQL {'.'.join(map(str, facts.version))} can't hold checkpoints: LangGraph's saver "
            "needs JSON_TABLE (8.0) and MD5 (gone in 9.6), so name another --checkpointer."
        )
    if facts.collation not in ("utf8mb4_0900_bin", "utf8mb4_bin", "utf8mb4_0900_ai_ci"):
        raise InputError(
            f"LangGraph's MySQL saver can't work in a database with collation {facts.collation}: "
            "use utf8mb4_0900_bin."
        )


@asynccontextmanager
async def _alone_in(url: URL) -> AsyncIterator[None]:
    """Locks an SQLite file's folder. SQLite's own lock would end at the set-up's first commit."""
    folder = os.open(Path(str(url.database)).parent, os.O_RDONLY)
    try:
        await asyncio.to_thread(fcntl.flock, folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


class DurableBackend(Backend):
    def __init__(self, settings: CheckpointerSettings, read_only: bool = False) -> None:
        self._settings = settings
        self._read_only = read_only
        self._url = urls.parse(str(settings.connection_string))
        self.kind = self._url.drivername
        self._saver_class, self._store_class = _classes(self.kind)
        self._serde = _Serializer()
        self._pool: Pool | None = None
        self._opening: asyncio.Task[Pool] | None = None
        self.store = _PooledStore(self)

    async def prepare(self) -> None:
        # One attempt serves everyone who waits, and outlives a caller who gives up.
        if self._opening is None or (self._opening.done() and self._pool is None):
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._opening)

    async def _open(self) -> Pool:
        timeout = self._settings.timeout
        facts = await first_contact.meet(self._url, timeout, create=not self._read_only)
        size = self._settings.pool_size
        if self.kind == "postgres":
            driver = drivers.with_psycopg(self._url, facts.behind_pooler)
        elif self.kind == "mysql":
            _refuse_unfit_mysql(facts)
            driver = drivers.with_aiomysql(self._url)
        else:
            driver, size = drivers.with_aiosqlite(self._url, timeout), 1  # it has one writer
        pool = Pool(
            NAME, driver, timeout, timeout, pool_size=size, max_overflow=0, pool_recycle=1800
        )
        try:
            if not self._read_only:
                async with _alone_in(self._url) if self.kind == "sqlite" else nullcontext():
                    await pool.lend(partial(self._set_up, facts=facts), patient=True)
        except BaseException:
            await pool.close()
            raise
        self._pool = pool
        return pool

    def _set_up(self, connection: Connection, facts: ServerFacts) -> None:
        """Replicas that start together take turns, by a lock that ends with the connection."""
        if self.kind == "mysql":
            connection.exec_driver_sql("SELECT GET_LOCK('tp_saver', 3600)")
        elif self.kind == "postgres" and not facts.behind_pooler:
            # A blocking wait would deadlock with the other's CREATE INDEX CONCURRENTLY.
            while not connection.scalar(text("SELECT pg_try_advisory_lock(7402)")):
                await_only(asyncio.sleep(0.05))
        raw = connection.connection.driver_connection
        await_only(self._saver_class(raw).setup())
        await_only(self._store_class(raw).setup())
        if self.kind == "mysql":
            tables.make_comparisons_exact(connection)
        if self.kind == "sqlite":
            await_only(raw.commit())  # type: ignore[union-attr]
        connection.invalidate()

    async def _lend[T](self, work: Callable[[Connection], T]) -> T:
        if self._pool is None:
            try:
                async with asyncio.timeout(self._settings.timeout):
                    await self.prepare()
            except (DatabaseError, InputError, TimeoutError) as error:
                raise unavailable(NAME, error) from None
        assert self._pool
        return await self._pool.lend(work)

    async def _with[T](
        self, make: Callable[[Any], Any], work: Callable[[Any], Awaitable[T]], is_setup: bool
    ) -> T:
        def on(connection: Connection) -> T:
            instance = make(connection.connection.driver_connection)
            instance.is_setup = is_setup  # if not, SQLite's sets itself up again
            return await_only(work(instance))

        return await self._lend(on)

    async def with_saver[T](self, work: Callable[[Saver], Awaitable[T]]) -> T:
        return await self._with(lambda raw: self._saver_class(raw, serde=self._serde), work, True)

    async def with_store[T](self, work: Callable[[BaseStore], Awaitable[T]]) -> T:
        # Setting up also gives the connection an SQL function that namespace patterns need.
        return await self._with(self._store_class, work, is_setup=self._read_only)

    def for_storing(self, checkpoint: Checkpoint) -> Checkpoint:
        if self.kind == "sqlite":
            return checkpoint
        values = {
            channel: _AsBlob(value) if _json_column_would_spoil(value) else value
            for channel, value in checkpoint["channel_values"].items()
        }
        return {**checkpoint, "channel_values": values}

    async def erase(self, key: str, journal: Journal) -> None:
        await self._lend(lambda connection: tables.erase(connection, key, journal))

    async def copy(self, source: str, destination: str) -> None:
        await self._lend(lambda connection: tables.copy(connection, source, destination))

    async def keys(self) -> list[str]:
        """Every thread in the store."""
        return await self._lend(tables.keys)

    async def close(self) -> None:
        if self._opening and self._opening.cancel():
            await asyncio.wait([self._opening], timeout=2)
        if self._pool:
            await self._pool.close()


class _PooledStore(BaseStore):
    def __init__(self, backend: DurableBackend) -> None:
        self._backend = backend
        self._loop = asyncio.get_running_loop()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._backend.with_store(lambda store: store.abatch(ops))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return from_a_node_thread(self.abatch(ops), self._loop)


def from_a_node_thread[T](call: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Lets a blocking node make an async call. On the loop itself, that would hang the server."""
    if asyncio._get_running_loop() is loop:
        call.close()
        raise RuntimeError("An async node must use the async methods of the store and the saver.")
    return asyncio.run_coroutine_threadsafe(call, loop).result()


def open_backend(settings: CheckpointerSettings) -> Backend:
    """Connects to nothing yet."""
    return MemoryBackend() if settings.type == "memory" else DurableBackend(settings)
