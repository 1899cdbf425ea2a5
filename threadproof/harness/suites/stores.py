"""Holding a checkpoint store still, and asking what the server can do meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import ExitStack, asynccontextmanager
from typing import Any

from threadproof.errors import DatabaseError
from threadproof.harness.check import Check
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import path_of
from threadproof.harness.probes.store import Store
from threadproof.harness.verdicts import NotObservable, Violation, expect, together


def checkpoint_store(check: Check) -> Store:
    store = check.deployment.checkpoints
    if store is None:
        raise NotObservable("this needs the checkpoint store as a probe")
    if not store.tables():
        raise NotObservable("no table of the checkpoint store matches probes.checkpoint_tables")
    return store


@asynccontextmanager
async def checkpoints_held(check: Check) -> AsyncIterator[None]:
    """Lock the checkpoint tables, and stall the way to them if it is theirs alone."""
    store, business = checkpoint_store(check), check.deployment.business
    if store.kind == "sqlite" and (business is None or business.location == store.location):
        raise NotObservable("SQLite locks whole files, and the business data may be in this one")
    with ExitStack() as held:
        try:
            held.enter_context(store.locked())
        except DatabaseError as error:
            raise NotObservable(str(error)) from None
        if store.tap:
            held.enter_context(store.tap.stalled())
        yield


@asynccontextmanager
async def in_flight[T](
    requests: Iterable[Coroutine[Any, Any, T]],
) -> AsyncIterator[list[asyncio.Task[T]]]:
    """Requests that go on in the background, and are given up when the block ends."""
    tasks = [asyncio.create_task(request) for request in requests]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def patient(user: User) -> User:
    """For use with `promptly`. A wait that a check causes must not count as a route that hangs."""
    user.timeout = user.target.timeout * 10
    return user


async def promptly[T](check: Check, what: str, *steps: Coroutine[Any, Any, T]) -> list[T]:
    try:
        async with asyncio.timeout(check.target.timeout):
            return await together(*steps)
    except TimeoutError:
        raise Violation(f"{what} within {check.target.timeout:g} s", "still waiting") from None


async def use_business_routes(user: User, thread: str) -> None:
    """What every server can answer from its business database alone."""
    await user.create_thread()
    await user.get(thread)
    found = await user.found()
    expect(thread in found, f"a search that finds {thread}", found)


async def try_write_state(user: User, thread: str) -> Reply:
    """The shortest request that needs to write a checkpoint."""
    body = {"values": user.target.input("written")}
    return await user.send("POST", path_of(thread, "/state"), body)
