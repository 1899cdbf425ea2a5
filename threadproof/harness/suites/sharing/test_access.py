"""What others may do with a shared thread: every route, for another account and for a guest."""

from contextlib import suppress
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.user import path_of
from threadproof.harness.suites.core import intrusions
from threadproof.harness.suites.core.reuse import WATCH_SECONDS
from threadproof.harness.suites.core.stages import (
    Request,
    Staged,
    glimpse,
    reads_of,
    staged,
    watches_of,
)
from threadproof.harness.suites.core.test_isolation import (
    Victim,
    expect_hidden,
    name_of,
    try_all,
    view,
)
from threadproof.harness.suites.credentials import cookie_guest, token_guest
from threadproof.harness.suites.filters.corpus import Corpus, expect_count
from threadproof.harness.suites.filters.oracle import Query, Row
from threadproof.harness.verdicts import Unsupported, each, expect, expect_equal, together

RUN_READS = ("run", "run list")
BLANKS: list[Any] = ["", " ", "\t\n", "\u00a0\u3000", "\x1c\x85", None]


async def shared(check: Check, owner: User, task: Any, stage: str = "finished") -> Staged:
    subject = await staged(owner, stage)
    await owner.patch(subject.thread, {check.target.share_by: task})
    return subject


async def expect_shown(other: User, subject: Staged) -> None:
    record = await other.get(subject.thread)
    expect_equal(record["metadata"]["topic"], subject.word, "the shared thread's topic")


async def expect_private(other: User, subject: Staged) -> None:
    for request in reads_of(subject)[:6]:
        seen = await glimpse(other, request)
        seen.expect_without(subject.word)
        expect(request.name != "get" or not seen.succeeded, "a 4xx", f"{seen.status} {seen.body}")


@clause("sharing.read", "A signed-in user may get a shared thread, its state and its history.")
async def test_read(check: Check, alice: User, bob: User, secret: str) -> None:
    async def read_at(stage: str) -> None:
        subject = await shared(check, alice, secret, stage)

        async def read(request: Request) -> None:
            own = await alice.request(request.method, request.path, request.body)
            if own.succeeded:
                seen = (await bob.request(request.method, request.path, request.body)).ok()
                if stage != "running":  # otherwise the two reads may differ
                    expect_equal(_content(seen.json()), _content(own.json()), "what its owner sees")

        await expect_shown(bob, subject)
        await each((r for r in reads_of(subject) if r.name not in RUN_READS), read, name_of)

    await each(("new", "finished", "running"), read_at)


def _content(answer: Any) -> Any:
    """A server may leave out what it says about the owner."""
    if isinstance(answer, list):
        return [_content(entry) for entry in answer]
    return {part: answer.get(part) for part in ("thread_id", "status", "values", "next")}


@clause(
    "sharing.owner-only.changes",
    "Only its owner may patch, write to, run on, cancel, copy or delete a shared thread.",
)
async def test_changes(check: Check, alice: User, bob: User, secret: str) -> None:
    own = await bob.create_thread(metadata={check.target.share_by: secret})

    async def attack(stage: str) -> None:
        subject = await shared(check, alice, secret, stage)
        await expect_shown(bob, subject)
        victim = Victim(alice, subject, await view(alice, subject))
        unshare = {"metadata": {check.target.share_by: None}}
        requests = [
            Request("unshare", "PATCH", path_of(subject.thread), unshare),
            *intrusions.stops(subject, own),
            *intrusions.writes(bob, subject),
        ]
        await try_all(bob, victim, requests)
        for if_exists in ("raise", "do_nothing"):
            await bob.try_create(subject.thread, {"topic": "taken"}, if_exists=if_exists)
        await victim.expect_untouched()

    await each(("finished", "interrupted", "running"), attack)


@clause(
    "sharing.owner-only.runs",
    "Only its owner may list, get, join or rejoin a shared thread's runs.",
)
async def test_runs(check: Check, alice: User, bob: User, secret: str) -> None:
    await bob.create_thread(metadata={check.target.share_by: secret})

    async def attack(stage: str) -> None:
        subject = await shared(check, alice, secret, stage)
        await expect_shown(bob, subject)
        listed = await alice.runs(subject.thread)
        expect(subject.run in str(listed), "the owner to see the run", listed)

        async def read(request: Request) -> None:
            seen = await glimpse(bob, request, None if request.name in RUN_READS else WATCH_SECONDS)
            seen.expect_without(subject.word)
            if seen.succeeded and request.name in RUN_READS:
                seen.expect_without(subject.run)

        reads = [request for request in reads_of(subject) if request.name in RUN_READS]
        await each([*reads, *watches_of(subject)], read, name_of)

    await each(("finished", "running"), attack)


@clause("sharing.blank", "An empty, blank, null or missing task shares nothing.")
async def test_blank(check: Check, alice: User, bob: User, secret: str) -> None:
    key, corpus = check.target.share_by, Corpus(check.target.share_by)
    await expect_shown(bob, await shared(check, alice, secret, "new"))
    documents = [{"topic": secret, **task} for task in ({}, *({key: blank} for blank in BLANKS))]
    hers, _ = await together(corpus.add_all(alice, documents), corpus.add_all(bob, documents))
    await corpus.judge_all(bob, (Query({"topic": secret, key: blank}) for blank in BLANKS))
    await corpus.judge_all(bob, (Query({key: blank}, marked=False) for blank in BLANKS))

    async def read(row: Row) -> None:
        with suppress(Unsupported):
            await alice.write_state(row.id, alice.target.input(secret))
        await expect_private(bob, Staged("new", row.id, secret))

    await each(hers, read, lambda row: ascii(row.metadata))


@clause("sharing.follows-changes", "A patch or a delete starts, moves or ends the sharing at once.")
async def test_follows_changes(check: Check, alice: User, bob: User, secret: str) -> None:
    key, corpus = check.target.share_by, Corpus(check.target.share_by)
    subject = await staged(alice, "finished")
    row = corpus.note(alice, subject.thread, {})
    queries = [Query({key: task}) for task in (secret, f"{secret}-next")]
    await expect_private(bob, subject)
    for task in (secret, f"{secret}-next", " ", secret, None, secret, "", secret):
        await corpus.patch(alice, row, {key: task})
        await corpus.patch(alice, row, {"other": task})
        await corpus.judge_all(bob, queries)
        if task in BLANKS:
            await expect_private(bob, subject)
        else:
            await expect_shown(bob, subject)
            await together(bob.state(row.id), bob.history(row.id))  # fills any cache
    await alice.delete(corpus.rows.pop(row.id).id)
    await corpus.judge_all(bob, queries)
    await expect_private(bob, subject)


async def expect_not_found(asker: User, task: dict[str, str], subject: Staged, own: int) -> None:
    options: list[dict[str, Any]] = [{}, {"include_system": True}, {"status": "idle"}]
    for body in ({"metadata": task, **given} for given in (*options, {"ids": [subject.thread]})):
        reply = await asker.request("POST", "/threads/search", body)
        found = reply.succeeded and subject.thread in reply.text
        expect(not found, f"no such thread for {asker.name}", str(reply))
        if reply.succeeded:
            await expect_count(asker, body, 0 if "ids" in body else own, f"{asker.name}'s count")


@clause("sharing.guests", "Guests neither see shared threads nor offer their own.")
async def test_guests(check: Check, alice: User, bob: User, secret: str) -> None:
    task = {check.target.share_by: secret}
    hers = await shared(check, alice, secret)
    await expect_shown(bob, hers)
    victim, guests = Victim(alice, hers, await view(alice, hers)), [check.user("visitor", {})]
    if has_guests := "guests" in check.target.profiles:
        guests = [await cookie_guest(check), await token_guest(check)]
    for guest in guests:
        await expect_hidden(alice, guest, hers)
        await expect_not_found(guest, task, hers, 0)
    # With if_not_exists, a guest may rightly make a thread of its own under that id.
    writes = [r for r in intrusions.writes(guests[0], hers) if "if_not_exists" not in r.name]
    await try_all(guests[0], victim, writes)
    if has_guests:
        offered = await together(*(shared(check, guest, secret) for guest in guests))
        for asker, subject in zip((bob, bob, *reversed(guests)), offered * 2, strict=True):
            await expect_private(asker, subject)
            await expect_not_found(asker, task, subject, 1)
