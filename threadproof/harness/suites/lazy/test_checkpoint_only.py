"""Threads that exist only as checkpoints."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.suites.core.stages import Staged, glimpse, new_word, reads_of
from threadproof.harness.suites.lazy.planting import is_stored, planted
from threadproof.harness.suites.stores import checkpoint_store
from threadproof.harness.verdicts import NotObservable, expect, together


async def user_id_of(check: Check, user: User) -> str:
    """As the server writes it into her checkpoints, or else her username."""
    await user.chat(thread := await user.create_thread())
    await user.history(thread)  # so that a later 404 is not taken for a missing route
    metadata = (await user.state(thread)).get("metadata") or Json()
    if not (name := metadata.get("user_id") or check.deployment.users[0].username):
        raise NotObservable("this needs to know the first user's name on the server")
    return str(name)


@asynccontextmanager
async def old_thread(check: Check, owner: User | None) -> AsyncIterator[Staged]:
    store, old = checkpoint_store(check), Staged("checkpoint-only", new_id(), new_word())
    user_id = await user_id_of(check, owner) if owner else None
    with planted(store, old.thread, user_id, old.word):
        yield old


async def expect_readable(user: User, old: Staged) -> None:
    await user.get(old.thread)
    with_state = await user.request("GET", path_of(old.thread, "?include_state=true"))
    for seen in (
        with_state.ok().text,
        await user.state(old.thread),
        await user.history(old.thread),
    ):
        expect(old.word in str(seen), f"the old thread's message, for {user.name}", seen)


async def expect_unreadable(user: User, old: Staged) -> None:
    for seen in await together(*(glimpse(user, request) for request in reads_of(old))):
        seen.expect_without(old.word)


async def expect_deleted(check: Check, user: User, old: Staged) -> None:
    (await user.request("DELETE", path_of(old.thread))).ok()
    await expect_unreadable(user, old)

    async def stored() -> bool:
        return is_stored(checkpoint_store(check), old.thread)

    await user.eventually(stored, lambda there: not there, "the checkpoints to be gone")


@clause(
    "lazy.checkpoint-only.owner",
    "A thread that is only a checkpoint can be read and deleted by the user that it names.",
)
async def test_owner(check: Check, alice: User) -> None:
    async with old_thread(check, alice) as old:
        await expect_readable(alice, old)
        await expect_deleted(check, alice, old)


@clause(
    "lazy.checkpoint-only.admin",
    "An administrator can read and delete a checkpoint-only thread, also one that names no user.",
)
async def test_admin(check: Check, alice: User) -> None:
    if check.deployment.admin is None:
        raise NotObservable("this needs an admin in the target file")
    admin = check.user("admin", check.deployment.admin.headers)
    for owner in (alice, None):
        async with old_thread(check, owner) as old:
            await expect_readable(admin, old)
            await expect_deleted(check, admin, old)


@clause(
    "lazy.checkpoint-only.others",
    "No other account and no guest can read or delete a checkpoint-only thread.",
)
async def test_others(check: Check, alice: User, bob: User) -> None:
    async with old_thread(check, alice) as hers, old_thread(check, None) as nobodys:
        await expect_readable(alice, hers)
        for other in (bob, check.user("visitor", {})):
            for old in (hers, nobodys):
                await expect_unreadable(other, old)
                deletion = await other.request("DELETE", path_of(old.thread))
                kept = is_stored(checkpoint_store(check), old.thread)
                expect(kept, f"the checkpoints to outlast {other.name}'s delete", str(deletion))


@clause(
    "lazy.checkpoint-only.id-taken",
    "Whoever creates a checkpoint-only thread's id neither gains it nor shuts its owner out.",
)
async def test_id_taken(check: Check, alice: User, bob: User, secret: str) -> None:
    async with old_thread(check, alice) as old:
        await expect_readable(alice, old)
        if (await bob.try_create(old.thread)).succeeded:
            await expect_unreadable(bob, old)
            turn = await bob.chat(old.thread, secret)
            expect(old.word not in turn.text, "a turn that starts empty", turn.text)
            await expect_readable(alice, old)
            await expect_unreadable(alice, Staged("new", old.thread, secret))
            await bob.delete(old.thread)
        await expect_readable(alice, old)
