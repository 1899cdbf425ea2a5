"""Which reads go to the checkpoint store, and what they hold there."""

import asyncio

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import path_of
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import STAGES, Request, glimpse, require_seen, staged
from threadproof.harness.suites.stores import in_flight, patient, promptly
from threadproof.harness.verdicts import each, expect, expect_equal

# Repeated in each entry of the history, this is more than the sockets' buffers take.
PADDING = "x" * 600_000
TURNS = 3


@clause(
    "lazy.get.record-only",
    "Get gives the record with empty `values`, and `busy` in a run. include_state adds the state.",
)
async def test_get(alice: User) -> None:
    async def read(stage: str) -> None:
        subject = await staged(alice, stage)
        for query in ("", "?include_state=true", "?include_state=false", ""):
            earlier = (await alice.state(subject.thread))["values"] or {}
            record = (await alice.request("GET", path_of(subject.thread, query))).ok().object()
            expect((record["status"] == "busy") == (stage == "running"), "busy in a run", record)
            values = record.get("values") or {}
            if not query.endswith("true"):
                expect_equal(values, {}, "empty values")
            elif values != earlier:  # a live run may have saved a step in between
                later = (await alice.state(subject.thread))["values"] or {}
                expect_equal(values, later, "the values of /state")

    await each(STAGES, read)


@clause(
    "lazy.get.authorises-first", "Asking for the state gets nobody past a thread's owner check."
)
async def test_authorises_first(alice: User, bob: User) -> None:
    subject = await staged(alice, "finished")
    for rest in ("?include_state=true", "?include_state=1", "/state", "/history?limit=1"):
        request = Request(rest, "GET", path_of(subject.thread, rest))
        await glimpse(alice, request)  # fills any cache
        (await glimpse(bob, request)).expect_without(subject.word)
    taken = await bob.try_create(subject.thread, if_exists="do_nothing", initialize_checkpoint=True)
    expect(subject.word not in taken.text, "nothing of another user's thread", str(taken))
    require_seen(alice, subject.word, await alice.state(subject.thread))


@clause("lazy.history.newest-whole", "The newest entry of a history has all of the state's values.")
async def test_newest_entry(check: Check, alice: User, secret: str) -> None:
    thread = await alice.create_thread()
    await alice.chat(thread, secret)
    await alice.chat(thread)
    state = await alice.state(thread)
    require_seen(alice, secret, state)
    for limit in (1, 2, 10, 100):
        history = await alice.history(thread, limit=limit)
        by_get = await alice.request("GET", path_of(thread, f"/history?limit={limit}"))
        for entries in (history, by_get.objects()) if by_get.succeeded else (history,):
            newest = [entry["values"] for entry in entries[:1]]
            expect_equal(newest, [state["values"]], f"the state's values, with limit {limit}")
    kept = any("messages" in (entry.get("values") or {}) for entry in history[1:])
    check.dialect("history.older-messages", "Do older history entries keep their messages?", kept)


@clause(
    "lazy.history.slow-reader",
    "A client that reads a history slowly, or hangs up, holds up nobody's checkpoints.",
)
async def test_slow_reader(check: Check, alice: User) -> None:
    thread, other = await patient(alice).create_thread(), await alice.create_thread()
    opening = await alice.try_stream(thread, PADDING, Script(tokens=1), stream_mode=["updates"])
    opening.reply.accepted()
    await opening.finish()
    for _ in range(TURNS - 1):
        await alice.chat(thread, stream_mode=["updates"])
    request = ("POST", path_of(thread, "/history"), {"limit": 100}, None)

    async def ask_without_reading() -> Reply:
        return (await alice.begin(*request)).reply.ok()

    async with in_flight(ask_without_reading() for _ in range(3)):
        await asyncio.sleep(0.02)
    await promptly(check, "two histories at once", ask_without_reading(), ask_without_reading())
    turns = (alice.chat(each, stream_mode=["updates"]) for each in (thread, other))
    await promptly(check, "a turn while a history is being read", *turns)
    await promptly(check, "another history meanwhile", alice.history(other))
