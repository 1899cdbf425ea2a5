"""Creating, patching and copying threads."""

import asyncio
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, Reply, User
from threadproof.harness.client.user import MARK, new_id, path_of
from threadproof.harness.suites.core.stages import (
    STAGES,
    Request,
    Staged,
    lasting,
    new_word,
    reads_of,
    require_seen,
    settled,
    staged,
)
from threadproof.harness.suites.core.values import expect_metadata, moment, only
from threadproof.harness.verdicts import (
    Unproven,
    Unsupported,
    Violation,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)

RACERS = 8
WRITTEN = (MARK, "topic", "extra")


@clause("threads.create.record", "A new thread is idle, has the id asked for, and reads back.")
async def test_create(alice: User, check: Check) -> None:
    ids = []

    async def create(asked: str | None) -> None:
        metadata = {**alice.scope, "topic": new_word()}
        body = {"metadata": metadata} | ({"thread_id": asked} if asked else {})
        reply = await alice.make("/threads", body)
        made = (reply.accepted() if asked else reply.ok()).object()
        ids.append(thread := made["thread_id"])
        expect_equal(thread, asked or thread, "the id")
        for record in (made, await alice.get(thread)):
            expect_equal((record["thread_id"], record["status"]), (thread, "idle"), "id and status")
            expect_metadata(record, metadata)
        added = ", ".join(sorted(made["metadata"].keys() - metadata.keys()))
        check.dialect("create.status", "Status of a create", reply.status)
        check.dialect("create.metadata", "Metadata keys that the server adds", added or "none")

    await each([None, new_id(), None, new_id(), None, new_id(), None, None], create)
    ids.append((await alice.make("/threads", {})).ok().object()["thread_id"])
    expect(len(set(ids)) == len(ids), "a different id for each thread", ids)


async def expect_kept(user: User, subject: Staged, before: Json) -> None:
    after = await user.get(subject.thread)
    expect_equal(only(after, WRITTEN), only(before, WRITTEN), "the metadata unchanged")
    for field in ("created_at", "status"):
        expect_equal(after[field], before[field], f"the {field} unchanged")
    if subject.stage == "finished":
        require_seen(user, subject.word, await user.state(subject.thread))


@clause("threads.create.raise", "Creating an id that exists is refused, and changes nothing.")
async def test_create_again(alice: User, check: Check) -> None:
    async def create_again(stage: str) -> None:
        subject = await staged(alice, stage)
        before = await alice.get(subject.thread)
        other = {"topic": "another", "extra": 1}
        reply = await alice.try_create(subject.thread, other, if_exists="raise")
        expect(reply.refused, "a 4xx under if_exists=raise", str(reply))
        default = await alice.try_create(subject.thread, other)
        await expect_kept(alice, subject, before)
        check.dialect("create.again", "Status of a repeated create, by default", default.status)

    await each(("new", "finished", "running"), create_again)


@clause(
    "threads.create.do-nothing",
    "Under `if_exists: do_nothing`, a retried create gives the existing record and keeps it.",
)
async def test_create_retried(alice: User) -> None:
    await alice.get(await alice.create_thread(if_exists="do_nothing"))

    async def retry(stage: str) -> None:
        subject = await staged(alice, stage)
        before = await alice.get(subject.thread)
        other = {"topic": "another", "extra": 1}
        again = (await alice.try_create(subject.thread, other, if_exists="do_nothing")).ok()
        expect_equal(again.object()["thread_id"], subject.thread, "the existing id")
        expect_equal(only(again.object(), WRITTEN), only(before, WRITTEN), "the existing metadata")
        expect_equal(moment(again.object()["created_at"]), moment(before["created_at"]), "created")
        await expect_kept(alice, subject, before)
        if stage == "new":
            after = await alice.get(subject.thread)
            expect_equal(after["updated_at"], before["updated_at"], "updated_at unchanged")

    await each(STAGES, retry)


@clause("threads.create.race", "Racing creates of one id give one thread, and no 5xx.")
async def test_racing_creates(alice: User) -> None:
    async def race(if_exists: str) -> None:
        id = new_id()
        replies = await together(
            *(
                alice.try_create(id, {"race": id, "racer": racer}, if_exists=if_exists)
                for racer in range(RACERS)
            )
        )
        won = [reply.object() for reply in replies if reply.succeeded]
        if not won:
            replies[0].accepted()
        statuses = [reply.status for reply in replies]
        expect(len(won) == (1 if if_exists == "raise" else RACERS), "one winner", statuses)
        kept = (await alice.get(id))["metadata"]["racer"]
        expect_equal({record["metadata"]["racer"] for record in won}, {kept}, "the winner")
        expect_equal((await alice.found({"race": id})).count(id), 1, "rows with this id")

    await each(["raise", "do_nothing"] * 2, race)


@clause("threads.ids.any", "An id that is not a UUID is refused, or works like any other.")
async def test_other_ids(alice: User, check: Check) -> None:
    stem = new_word()
    ids = [f"{stem}{end}" for end in ("-a", "-A", "-á", "-a.b:c", "_a", "-'a", "x" * 60)]
    # One at a time: of two ids that a server takes for the same, it may refuse the second.
    made = [id for id in ids if (await alice.try_create(id, {"name": id})).succeeded]
    check.dialect("ids.any", "Are ids other than UUIDs accepted?", bool(made))

    async def read(id: str) -> None:
        record = await alice.get(id)
        expect_equal(record["thread_id"], id, "the id")
        expect_metadata(record, {"name": id})

    await together(*map(read, made))


@clause("threads.ids.shared", "Accounts share one space of ids: another's id can't be created.")
async def test_one_space_of_ids(alice: User, bob: User) -> None:
    reply = await bob.try_create(await alice.create_thread(), if_exists="raise")
    expect(reply.refused, "a 4xx", str(reply))


@clause("threads.unknown", "An id that was never created gives a 4xx, and asking creates nothing.")
async def test_unknown_thread(alice: User, check: Check) -> None:
    ghost = Staged("unknown", new_id(), new_word(), run=new_id(), checkpoint=new_id())
    alice.made.add(ghost.thread)
    path = path_of(ghost.thread)
    changes = [
        Request("patch", "PATCH", path, {"metadata": alice.scope}),
        Request("cancel", "POST", f"{path}/runs/{ghost.run}/cancel"),
    ]
    for change in changes:
        reply = await alice.request(change.method, change.path, change.body)
        expect(not reply.succeeded, f"a 4xx from {reply.route}", str(reply))
    await each(reads_of(ghost), lambda r: alice.request(r.method, r.path, r.body), lambda r: r.name)
    reply = await alice.request("GET", path)
    expect(reply.refused, "a 4xx", str(reply))
    check.dialect("get.unknown", "Status for an unknown thread", reply.status)


@clause("threads.patch.merges", "A patch sets the keys that it names, and changes nothing else.")
async def test_patch(alice: User, check: Check) -> None:
    async def patch(stage: str) -> None:
        subject = await staged(alice, stage)
        before = await alice.get(subject.thread)
        wanted: dict[str, Any] = {**alice.scope, "topic": subject.word}
        changes: list[dict[str, Any]] = [
            {"a": 1, "b": "text", "c": True, "d": [1, 2], "nested": {"x": {"y": 1}}},
            {"a": 0, "b": "", "c": False, "d": []},
            {"d": [3], "e": "new"},
        ]
        for change in changes:
            reply = await alice.patch(subject.thread, change)
            wanted |= change
            if reply.body:
                expect_metadata(reply.object(), wanted)
            expect_metadata(await alice.get(subject.thread), wanted)
        await expect_kept(alice, subject, before)

    await each(("new", "finished", "interrupted", "running"), patch)

    thread = await alice.create_thread(metadata={"gone": 1, "nested": {"a": 1}})
    await alice.patch(thread, {"gone": None, "nested": {"b": 2}})
    await alice.request("PATCH", path_of(thread), {"metadata": {}})
    metadata = (await alice.get(thread))["metadata"]
    expect(metadata.get("gone") is None, "a key patched to null to be null or absent", metadata)
    expect(metadata["nested"] in ({"b": 2}, {"a": 1, "b": 2}), "the nested patch", metadata)
    check.dialect("patch.null", "Does patching a key to null remove it?", "gone" not in metadata)
    check.dialect("patch.nested", "Are nested objects merged?", "a" in metadata["nested"])


@clause("threads.patch.race", "Racing patches of different keys all survive.")
async def test_racing_patches(alice: User) -> None:
    async def race(round: int) -> None:
        thread = await alice.create_thread()
        wanted = {f"key{racer}": round for racer in range(RACERS)}
        await together(*(alice.patch(thread, {key: round}) for key in wanted))
        expect_metadata(await alice.get(thread), {**alice.scope, **wanted})

    await each(range(3), race, "race {}".format)


@clause("threads.patch.during-run", "Neither a run's start nor its end undoes a patch.")
async def test_patch_during_run(alice: User) -> None:
    thread, wanted = await alice.create_thread(), dict(alice.scope)
    script = lasting(0.2) if alice.target.scripted else None
    turn = asyncio.create_task(alice.chat(thread, script=script))
    for step in range(20):
        wanted[f"key{step}"] = "kept"
        await alice.patch(thread, {f"key{step}": "kept"})
        if (await asyncio.wait([turn], timeout=0.02))[0]:
            break
    await turn
    expect_metadata(await settled(alice, thread), wanted)


@clause(
    "threads.copy.whole", "A copy has a new id, and the original's metadata, state and history."
)
async def test_copy(alice: User) -> None:
    async def copy(stage: str) -> None:
        subject = await staged(alice, stage)
        if stage == "finished":
            await alice.chat(subject.thread)
        copied = await alice.copy(subject.thread)
        expect(copied != subject.thread, "a new id", copied)
        expect_metadata(await alice.get(copied), {**alice.scope, "topic": subject.word})
        expect(copied in await alice.found(), "search to find the copy", copied)
        ours, theirs = await together(alice.state(subject.thread), alice.state(copied))
        for field in ("values", "next"):
            expect_equal(theirs.get(field) or None, ours.get(field) or None, f"the copy's {field}")
        lengths = [len(await alice.history(thread)) for thread in (subject.thread, copied)]
        expect_equal(lengths[1], lengths[0], "the length of the copy's history")

    await each(("new", "finished", "interrupted"), copy)


@clause("threads.copy.running", "A copy of a running thread is not itself busy, and takes a run.")
async def test_copy_of_running(alice: User) -> None:
    subject = await staged(alice, "running")
    reply = await alice.make(path_of(subject.thread, "/copy"), None)
    if reply.status == 409:
        raise Unsupported(f"a busy thread can't be copied: {reply}")
    copied = reply.offered().object()["thread_id"]
    status = (await alice.get(copied))["status"]
    expect(status != "busy", "a copy that is not busy, as nothing runs on it", status)
    await alice.chat(copied)


@clause("threads.copy.independent", "After a copy, no change to either thread touches the other.")
async def test_copy_is_independent(alice: User) -> None:
    async def change(which: str) -> None:
        subject, word = await staged(alice, "finished"), new_word()
        pair = [subject.thread, await alice.copy(subject.thread)]
        changed, other = pair if which == "the original" else reversed(pair)
        await alice.patch(changed, {"topic": word})
        await alice.chat(changed, word)
        for kept in (subject.word, word):
            require_seen(alice, kept, await alice.state(changed))
        expect(word not in (text := await alice.state_text(other)), "no new turn here", text)
        await alice.delete(changed)
        expect_metadata(await alice.get(other), {"topic": subject.word})
        require_seen(alice, subject.word, await alice.state(other))

    await each(("the original", "the copy"), change)


@clause("threads.times.zone", "Every time carries a zone, and the right one.")
async def test_times(alice: User) -> None:
    subject = await staged(alice, "finished")
    path = path_of(subject.thread)

    def judge(reply: Reply) -> None:
        answer = reply.offered().json() if reply.body else []
        for record in answer if isinstance(answer, list) else [answer]:
            for written in filter(None, (record.get("created_at"), record.get("updated_at"))):
                expect(moment(written).tzinfo, f"a time with a zone from {reply.route}", written)
                # The server's own clock is the yardstick. Zones differ by 15 minutes at least.
                if date := reply.headers.get("date"):
                    now: datetime = parsedate_to_datetime(date)
                    apart = abs((now - moment(written)).total_seconds())
                    expect(apart < 14 * 60, f"a time near the answer's Date, {date}", written)

    async def read(request: Request) -> None:
        reply = await alice.send(request.method, request.path, request.body)
        if reply.succeeded:
            judge(reply)

    judge(created := await alice.try_create())
    expect(created.object()["created_at"] and created.object()["updated_at"], "times", str(created))
    others = [
        Request("patch", "PATCH", path, {"metadata": {"a": 1}}),
        Request("search", "POST", "/threads/search", {"metadata": alice.scope}),
        Request("start", "POST", path_of(created.object()["thread_id"], "/runs"), alice.run_body()),
    ]
    await each([*reads_of(subject), *others], read, lambda request: request.name)
    if (copied := await alice.make(f"{path}/copy", None)).succeeded:
        judge(copied)


@clause("threads.times.updated", "A patch moves `updated_at` forward.", "SHOULD")
async def test_patch_moves_updated(alice: User) -> None:
    async def attempt(seconds: float) -> None:
        thread = await alice.create_thread()
        before = (await alice.get(thread))["updated_at"]
        await asyncio.sleep(seconds)
        await alice.patch(thread, {"a": 1})
        after = (await alice.get(thread))["updated_at"]
        if moment(after) <= moment(before):
            raise Unproven(Violation(f"a time after {before}", after))

    await with_growing_window(attempt, (0.01, 1.1))  # some servers keep whole seconds


@clause("threads.bad-input", "A malformed request gets a 4xx, not a 5xx.", "SHOULD")
async def test_bad_input(alice: User) -> None:
    path = path_of(await alice.create_thread())
    bodies: dict[str, list[Any]] = {
        "/threads/search": [[], {"limit": "x"}, {"limit": -1}, {"offset": -1}, {"metadata": 1}],
        f"{path}/history": [{"limit": "x"}, {"limit": -1}, {"before": 1}, {"before": "x"}],
        f"{path}/runs/wait": [[], {"assistant_id": new_id()}, {"assistant_id": 1}],
    }
    cases = [(path, body) for path, several in bodies.items() for body in several]
    await each(cases, lambda case: alice.request("POST", *case))
    await alice.make("/threads", {"thread_id": new_id(), "metadata": "x"})
    await alice.request("PATCH", path, {"metadata": [1]})
    await alice.request("GET", "/threads/not%20an%20id")
