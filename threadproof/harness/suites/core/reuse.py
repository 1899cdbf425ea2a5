"""What must be true of a deleted thread's id, whoever comes to it next."""

from threadproof.harness.client import User
from threadproof.harness.client.user import path_of
from threadproof.harness.suites.core.stages import (
    Request,
    Staged,
    glimpse,
    lasting,
    new_word,
    outlast,
    reads_of,
    require_overlap,
    watches_of,
)
from threadproof.harness.verdicts import (
    Unsupported,
    each,
    expect,
    expect_equal,
    with_growing_window,
)

WATCH_SECONDS = 1.0


async def expect_forgotten(user: User, old: Staged) -> None:
    async def read(request: Request) -> None:
        seconds = WATCH_SECONDS if request in watches else None
        (await glimpse(user, request, seconds)).expect_without(old.word)

    watches = watches_of(old)
    await each([*reads_of(old), *watches], read, lambda request: request.name)


async def recreate(user: User, thread: str, if_exists: str = "raise") -> None:
    reply = await user.try_create(thread, if_exists=if_exists)
    if reply.refused:
        raise Unsupported(f"a deleted thread's id can't be used again: {reply}")
    expect_equal(reply.ok().object()["status"], "idle", "the new thread's status")


async def expect_empty(user: User, old: Staged, if_exists: str | None = "raise") -> None:
    """Create the id again, unless `if_exists` is None, and look for the old thread in it."""
    if if_exists:
        await recreate(user, old.thread, if_exists)
    await expect_forgotten(user, old)
    expect_equal((await user.get(old.thread))["status"], "idle", "the new thread's status")
    state = await user.state(old.thread)
    expect(not state.get("next"), "nothing waiting to run", state)
    runs = await user.request("GET", path_of(old.thread, "/runs"))
    expect(not (runs.succeeded and runs.objects()), "no runs", str(runs))
    turn = await user.chat(old.thread)
    for text in (turn.text, await user.state_text(old.thread)):
        expect(old.word not in text, f"a first turn that knows nothing of {old.word}", text)


async def delete_mid_run(owner: User, heir: User, reused: str) -> None:
    """The heir takes the id `at once`, while the old run may yet write, or `later`."""

    async def attempt(seconds: float) -> None:
        word = new_word()
        old = Staged("deleted", await owner.create_thread(metadata={"topic": word}), word)
        stream = old.stream = await owner.stream(old.thread, word, lasting(seconds, word))
        old.run = await stream.run_id()
        expect(word in await stream.next_token(), "the scripted answer", stream.summary())
        deleted = await owner.request("DELETE", path_of(old.thread))
        if deleted.refused:
            raise Unsupported(f"a busy thread can't be deleted: {deleted}")
        if reused == "at once":
            await recreate(heir, old.thread)
        require_overlap(stream, seconds)
        await outlast(stream, seconds)
        if reused == "later":
            gone = await owner.request("GET", path_of(old.thread))
            expect(gone.refused, "the thread to stay deleted", str(gone))
            await expect_forgotten(owner, old)
        await expect_empty(heir, old, "raise" if reused == "later" else None)

    await with_growing_window(attempt)
