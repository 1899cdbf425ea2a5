"""A connection pool whose every wait ends. Each of the two stores has one."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from sqlalchemy import Connection, exc
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.util import greenlet_spawn

from threadproof.reference_impl.drivers import Driver
from threadproof.reference_impl.refusals import Refusal, Unavailable

_SECONDS_BEFORE_OVERFLOW = 0.1
log = logging.getLogger("threadproof")
# SQLAlchemy says goodbye even on a connection that was severed, and logs a traceback when it can't.
logging.getLogger("sqlalchemy.pool.impl.AsyncAdaptedQueuePool").addFilter(
    lambda record: not record.getMessage().startswith("Exception terminating connection")
)


def unavailable(store: str, error: BaseException) -> Unavailable:
    cause = getattr(error, "orig", None) or error
    first_line = str(cause).partition("\n")[0]  # later lines may quote stored values
    log.warning("The %s failed: %s %s", store, type(cause).__name__, first_line)
    return Unavailable(f"The {store} is not available. Try again.")


class Pool:
    def __init__(
        self, name: str, driver: Driver, deadline: float | None, pool_timeout: float, **sizes: Any
    ) -> None:
        self._name = name
        self._driver = driver
        self._deadline = deadline
        self._pool_timeout = pool_timeout
        self._kept = asyncio.Semaphore(sizes["pool_size"])
        self._idle: WeakSet[Any] = WeakSet()
        ours: tuple[type[Exception], ...] = (OSError, exc.TimeoutError, exc.DBAPIError)
        self._failures = ours + driver.errors
        # A lone statement then costs one round trip; a transaction says BEGIN itself.
        autocommit = {"isolation_level": "AUTOCOMMIT", "skip_autocommit_rollback": True}
        self.engine = create_async_engine(
            driver.url,
            connect_args=driver.connect_args,
            hide_parameters=True,
            pool_timeout=pool_timeout,
            pool_use_lifo=True,
            **({} if driver.url.get_backend_name() == "sqlite" else autocommit),
            **sizes,
        )

    async def lend[T](self, work: Callable[[Connection], T], *, patient: bool = False) -> T:
        """Runs `work` on the event loop, in one greenlet. `patient` work has no deadline."""
        has_kept_one = await self._await_kept_connection()
        try:
            async with asyncio.timeout(self._pool_timeout) as waiting:
                return await greenlet_spawn(self._lend, work, waiting, patient)
        except exc.IntegrityError:
            raise
        except self._failures as error:
            raise unavailable(self._name, error) from error
        finally:
            if has_kept_one:
                self._kept.release()

    async def _await_kept_connection(self) -> bool:
        """An overflow connection is closed after one use, and costs more than a short wait."""
        if not self._kept.locked():
            return await self._kept.acquire()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_BEFORE_OVERFLOW):
                return await self._kept.acquire()
        return False

    def _lend[T](
        self, work: Callable[[Connection], T], waiting: asyncio.Timeout, patient: bool
    ) -> T:
        with self._live_connection() as connection:
            waiting.reschedule(None)
            raw = connection.connection.driver_connection
            self._idle.discard(raw)
            timer = None
            if self._deadline and not patient:
                timer = asyncio.get_running_loop().call_later(self._deadline, self._give_up, raw)
            try:
                return work(connection)
            except Refusal, exc.IntegrityError:
                raise
            except BaseException:
                self._sever(raw)  # it may be in mid-statement, so nobody else may have it
                connection.invalidate()
                raise
            finally:
                self._idle.add(raw)
                if timer:
                    timer.cancel()

    def _live_connection(self) -> Connection:
        while True:
            connection = self.engine.sync_engine.connect()
            if not self._driver.is_dead(connection.connection.driver_connection):
                return connection
            connection.invalidate()
            connection.close()

    def _give_up(self, raw: Any) -> None:
        # Whatever silenced this connection has probably silenced the idle ones too.
        for connection in [raw, *self._idle]:
            self._sever(connection)

    def _sever(self, raw: Any) -> None:
        if not self._driver.is_dead(raw):
            with suppress(OSError):
                self._driver.sever(raw)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self.engine.dispose()
