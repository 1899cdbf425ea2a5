"""Everything that a running server holds, opened and closed in order."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from sqlalchemy import Connection

from threadproof.errors import DatabaseError
from threadproof.reference_impl import guest_privacy, keeper
from threadproof.reference_impl.accounts import Accounts
from threadproof.reference_impl.business import database, migrations, threads
from threadproof.reference_impl.checkpoints.backend import Backend
from threadproof.reference_impl.checkpoints.durable import open_backend
from threadproof.reference_impl.graphs import Graph
from threadproof.reference_impl.guests import Guests
from threadproof.reference_impl.realm import Realm
from threadproof.reference_impl.refusals import Unavailable
from threadproof.reference_impl.settings import Settings, is_loopback

log = logging.getLogger("threadproof")
_WAIT_FOR_CHECKPOINT_STORE = 5


@dataclass
class Service:
    settings: Settings
    accounts: Accounts
    durable: Realm
    guests: Guests

    async def drain(self) -> None:
        await asyncio.gather(self.durable.runner.drain(), self.guests.realm.runner.drain())


def _prepare_schema(connection: Connection, share_by: str | None) -> None:
    migrations.upgrade(connection)
    with migrations.alone(connection):
        if share_by is None:
            threads.forget_share_key(connection)  # threads written from now on have no digest
        else:
            threads.adopt_share_key(connection, share_by)


async def _try_checkpoint_store(backend: Backend) -> None:
    """One that can't work stops the start. One that is down doesn't."""
    try:
        async with asyncio.timeout(_WAIT_FOR_CHECKPOINT_STORE):
            await backend.prepare()
    except (DatabaseError, Unavailable, TimeoutError) as error:
        log.warning("Starting without the checkpoint store, until it answers. %s", error)


@asynccontextmanager
async def open_service(settings: Settings, graph: Graph) -> AsyncIterator[Service]:
    share_by = settings.server.share_by
    async with AsyncExitStack() as stack:
        business = await database.connect(settings.database)
        stack.push_async_callback(business.close)
        accounts = Accounts(business, settings.accounts, is_loopback(settings.server.host))
        try:
            await business.maintain(lambda connection: _prepare_schema(connection, share_by))
            await accounts.prepare_admin()
        except Unavailable as error:
            cause = getattr(error.__cause__, "orig", error.__cause__)
            raise DatabaseError(f"Can't prepare the business database: {cause}") from None
        backend = open_backend(settings.checkpointer)
        stack.push_async_callback(backend.close)
        await _try_checkpoint_store(backend)

        durable = Realm(business, lambda _: backend, graph, settings.runs, share_by)
        stack.enter_context(guest_privacy.withheld_from_logs())
        guests = Guests(graph, settings.guests, settings.runs)
        stack.push_async_callback(guests.realm.database.close)
        chores = (keeper.keep(durable), keeper.keep(guests.realm), guests.keep_bounded())
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield Service(settings, accounts, durable, guests)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=2)
