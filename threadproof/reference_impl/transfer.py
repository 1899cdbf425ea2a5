"""Copies a stopped server's data to another configuration, and verifies the copy.

It only adds what the destination lacks, so it can be run again after an interruption.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from sqlalchemy import Connection, Row, Table, select
from sqlalchemy.exc import IntegrityError

from threadproof.errors import DatabaseError, InputError
from threadproof.reference_impl import clock, urls
from threadproof.reference_impl.accounts import ADMIN
from threadproof.reference_impl.business import (
    database,
    migrations,
    paging,
    runs,
    schema,
    threads,
    users,
)
from threadproof.reference_impl.business.database import Database
from threadproof.reference_impl.checkpoints import copying
from threadproof.reference_impl.checkpoints.durable import DurableBackend
from threadproof.reference_impl.refusals import Unavailable
from threadproof.reference_impl.settings import Settings

# Threads come last: a destination that is half done shows none without its history.
_TABLES = (schema.users, schema.tokens, schema.cleanups, schema.terms, schema.runs, schema.threads)
_EVERYTHING = 2**31 - 1
Progress = Callable[[str], None]


@dataclass
class _Side:
    business: Database
    checkpoints: DurableBackend


async def transfer(source: Settings, destination: Settings, progress: Progress) -> Counter[str]:
    """Gives how many of each thing the destination was verified to hold."""
    _refuse_pointless(source, destination)
    async with AsyncExitStack() as stack:
        try:
            old = await _open(stack, source, read_only=True)
            await old.business.run(_require_stopped)
            new = await _open(stack, destination, read_only=False)
            await new.business.maintain(migrations.upgrade)
            await new.business.run(_require_stopped)
            if await old.business.run(users.get, ADMIN) != await new.business.run(users.get, ADMIN):
                await new.business.transact(_drop_unused_admin)
            return await _copy_all(old, new, progress)
        except Unavailable as error:
            raise DatabaseError(f"{error} What was copied so far is kept.") from None
        except IntegrityError:
            raise InputError(
                "The destination gives one of these thread ids to another owner."
            ) from None


def _refuse_pointless(source: Settings, destination: Settings) -> None:
    if "memory" in (source.checkpointer.type, destination.checkpointer.type):
        raise InputError("A checkpointer of type memory has nothing to copy, and keeps nothing.")
    places = [
        [urls.parse(side.database.url), urls.parse(str(side.checkpointer.connection_string))]
        for side in (source, destination)
    ]
    if places[0] == places[1]:
        raise InputError("The source and the destination are the same.")
    for url in places[0]:
        if url.drivername == "sqlite" and not Path(str(url.database)).is_file():
            raise InputError(f"The source has no file {url.database}.")


async def _open(stack: AsyncExitStack, settings: Settings, read_only: bool) -> _Side:
    business = await database.connect(settings.database, create=not read_only)
    stack.push_async_callback(business.close)
    checkpoints = DurableBackend(settings.checkpointer, read_only)
    stack.push_async_callback(checkpoints.close)
    await checkpoints.prepare()
    return _Side(business, checkpoints)


def _require_stopped(connection: Connection) -> None:
    if migrations.current_revision(connection) != migrations.HEAD:
        raise InputError("The source is not a database that this version's server has started on.")
    if any(run.lease > clock.now() for run in runs.all_active(connection)):
        raise InputError("A server still has runs in progress on this data: stop it first.")


def _drop_unused_admin(connection: Connection) -> None:
    """A destination that was only started once has an admin, which must not stand in the way."""
    is_used = connection.execute(select(schema.threads.c.id).limit(1)).first()
    if not is_used and len(paging.page(connection, schema.users, None)) == 1:
        connection.execute(schema.tokens.delete())
        connection.execute(schema.users.delete().where(schema.users.c.admin))


async def _copy_all(old: _Side, new: _Side, progress: Progress) -> Counter[str]:
    counts: Counter[str] = Counter()
    progress("Looking for conflicts")
    for table in _TABLES:
        async for _ in _pages(old, new, table):
            pass
    keys = await old.checkpoints.keys()
    for done, key in enumerate(keys):
        progress(f"Copying checkpoints: thread {done + 1} of {len(keys)}")
        counts["checkpoints"] += await _copy_checkpoints(old.checkpoints, new.checkpoints, key)
    progress("Copying the graphs' store")
    counts["store items"] = await _copy_store(old.checkpoints, new.checkpoints)
    for table in _TABLES:
        name = table.name.removeprefix("tp_")
        progress(f"Copying {name}")
        async for _, missing in _pages(old, new, table):
            if missing:
                await new.business.transact(_insert, table, missing)
        async for size, missing in _pages(old, new, table):
            if missing:
                raise DatabaseError(
                    f"The source's {name} changed meanwhile: stop its server first."
                )
            counts[name] += size
    return counts


def _insert(connection: Connection, table: Table, rows: list[Row[Any]]) -> None:
    connection.execute(table.insert(), [row._asdict() for row in rows])
    if table is schema.threads:
        threads.forget_share_key(connection)  # their task digests may be of another key


async def _pages(old: _Side, new: _Side, table: Table) -> AsyncIterator[tuple[int, list[Row[Any]]]]:
    """For each page of the source: its size, and the rows that the destination lacks."""
    after = None
    while rows := await old.business.run(paging.page, table, after):
        last = paging.key_of(table, rows[-1])
        there: dict[paging.Key, Row[Any]] = {}
        while found := await new.business.run(paging.page, table, after):
            there |= {paging.key_of(table, row): row for row in found}
            if (after := paging.key_of(table, found[-1])) >= last:
                break
        for row in rows:
            if there.get(key := paging.key_of(table, row), row) != row:
                raise InputError(
                    f"The destination has other contents for {key} in {table.name}, "
                    "and nothing is overwritten: use an empty destination."
                )
        yield len(rows), [row for row in rows if paging.key_of(table, row) not in there]
        after = last


async def _copy_checkpoints(old: DurableBackend, new: DurableBackend, key: str) -> int:
    count = 0
    async for saved in copying.walk(old, key):
        count += 1
        if not await _holds(new, saved):
            await copying.put(new, key, saved)
            if not await _holds(new, saved):
                raise DatabaseError(f"A checkpoint of {key} reads back differently from its copy.")
    return count


async def _holds(backend: DurableBackend, saved: CheckpointTuple) -> bool:
    copy = await backend.with_saver(lambda saver: saver.aget_tuple(saved.config))
    return copy is not None and _same(_contents(saved), _contents(copy))


def _contents(saved: CheckpointTuple) -> list[Any]:
    writes = sorted(saved.pending_writes or [], key=lambda write: write[:2])
    return [
        saved.checkpoint,
        saved.metadata,
        saved.parent_config,
        [list(write) for write in writes],
    ]


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs, strict=True))
    with suppress(ValueError):  # an array has no one truth value
        if ours == theirs:
            return True
    serialise = JsonPlusSerializer().dumps_typed  # for values that define no equality
    return serialise(ours) == serialise(theirs)


async def _copy_store(old: DurableBackend, new: DurableBackend) -> int:
    count = 0
    # Not paged: a store orders by time alone, so pages could skip items that tie.
    for namespace in await old.store.alist_namespaces(limit=_EVERYTHING):
        for item in await old.store.asearch(namespace, limit=_EVERYTHING, refresh_ttl=False):
            if item.namespace != namespace:
                continue
            count += 1
            if not await new.store.aget(namespace, item.key):
                await new.store.aput(namespace, item.key, item.value)
            copy = await new.store.aget(namespace, item.key)
            if not copy or copy.value != item.value:
                raise DatabaseError(f"The store's item {item.key!r} differs in the destination.")
    return count
