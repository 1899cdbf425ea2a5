"""A delete removes everything, for good."""

from itertools import product

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.user import path_of
from threadproof.harness.suites.core.reuse import delete_mid_run, expect_empty, expect_forgotten
from threadproof.harness.suites.core.stages import AT_REST, require_seen, staged
from threadproof.harness.verdicts import each, expect, expect_equal, together


@clause("threads.delete.gone", "No route shows a deleted thread, or anything that it held.")
async def test_deleted_is_gone(alice: User, check: Check) -> None:
    async def delete(stage: str) -> None:
        subject = await staged(alice, stage)
        mine = {"topic": subject.word}
        expect(subject.thread in await alice.found(mine), "search to find it at first", "nothing")
        await alice.get(subject.thread)

        reply = await alice.delete(subject.thread)

        check.dialect("delete.status", "Status of a delete", reply.status)
        await expect_forgotten(alice, subject)
        path = path_of(subject.thread)
        for late in (
            await alice.request("PATCH", path, {"metadata": {"a": 1}}),
            await alice.make(f"{path}/copy", None),
            await alice.request("GET", path),
        ):
            expect(not late.succeeded, f"a 4xx from {late.route}", str(late))
        for options in ({}, {"ids": [subject.thread]}):
            body = {"metadata": alice.scope | mine, **options}
            listed = await alice.request("POST", "/threads/search", body)
            expect(subject.word not in listed.text, "a search without it", str(listed))
        await alice.expect_count(0, mine)

    await each(AT_REST, delete)


@clause("threads.delete.again", "A retried delete gives no 5xx.")
async def test_delete_again(alice: User, check: Check) -> None:
    await alice.delete(thread := await alice.create_thread())
    again = await alice.request("DELETE", path_of(thread))
    check.dialect("delete.again", "Status of a second delete", again.status)


@clause("threads.delete.only-that", "A delete leaves the user's other threads as they were.")
async def test_delete_spares_others(alice: User) -> None:
    doomed, kept = await together(staged(alice, "finished"), staged(alice, "finished"))
    await alice.delete(doomed.thread)
    expect_equal(await alice.found(), [kept.thread], "the threads that are left")
    require_seen(alice, kept.word, await alice.state(kept.thread))


@clause("threads.delete.forgets", "Whoever reuses a deleted thread's id starts empty.")
async def test_reused_id_starts_empty(alice: User) -> None:
    async def reuse(case: tuple[str, str]) -> None:
        stage, if_exists = case
        subject = await staged(alice, stage)
        await alice.delete(subject.thread)
        await expect_empty(alice, subject, if_exists)

    await each([*((stage, "raise") for stage in AT_REST), ("finished", "do_nothing")], reuse)


@clause(
    "threads.delete.in-flight",
    "A thread that is deleted during a run stays deleted, and that run leaves nothing behind.",
)
async def test_delete_during_run(alice: User) -> None:
    await each(("at once", "later"), lambda reused: delete_mid_run(alice, alice, reused))


@clause(
    "threads.delete.race", "What races a delete gets no 5xx, and does not bring the thread back."
)
async def test_delete_races(alice: User) -> None:
    rivals: dict[str, tuple[str, str, object]] = {
        "patches": ("PATCH", "", {"metadata": {"a": 1}}),
        "deletes": ("DELETE", "", None),
        "reads": ("GET", "/state", None),
    }

    async def race(case: tuple[str, int]) -> None:
        (method, route, body), ahead = rivals[case[0]], case[1]
        path = path_of(await alice.create_thread())
        racing = [alice.request(method, path + route, body) for _ in range(4)]
        racing.insert(ahead, alice.request("DELETE", path))
        replies = await together(*racing)
        deletes = replies if method == "DELETE" else [replies[ahead]]
        next((reply for reply in deletes if reply.succeeded), deletes[0]).offered()
        after = await alice.request("GET", path)
        expect(after.refused, "a 4xx for the deleted thread", str(after))

    await each(product(rivals, range(4)), race, lambda case: f"{case[0]}, {case[1]} sent first")
