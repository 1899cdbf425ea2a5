"""No user learns or changes anything of another's thread: every route, place and stage."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, User
from threadproof.harness.client.user import MARK, new_id, path_of, texts_in
from threadproof.harness.suites.core import intrusions
from threadproof.harness.suites.core.reuse import (
    WATCH_SECONDS,
    delete_mid_run,
    expect_empty,
    expect_forgotten,
)
from threadproof.harness.suites.core.stages import (
    AT_REST,
    STAGES,
    Request,
    Staged,
    glimpse,
    new_word,
    reads_of,
    settled,
    staged,
    watches_of,
)
from threadproof.harness.suites.core.values import only
from threadproof.harness.verdicts import NotObservable, each, expect, expect_equal, together


@dataclass
class Victim:
    """A staged thread, and how its owner saw it before anyone else came near."""

    owner: User
    subject: Staged
    before: dict[str, Any]

    async def expect_untouched(self) -> None:
        after = await view(self.owner, self.subject)
        for part, before in self.before.items():
            expect_equal(after[part], before, f"the owner's {part} unchanged")


async def view(owner: User, subject: Staged) -> dict[str, Any]:
    record, state = await owner.get(subject.thread), await owner.state(subject.thread)
    runs = await owner.request("GET", path_of(subject.thread, "/runs"))
    seen = {
        "metadata": only(record, [MARK, "topic", *intrusions.OWNER_KEYS]),
        "status": record["status"],
        "runs": runs.succeeded and {run["run_id"]: run["status"] for run in runs.objects()},
        "state": state["values"],
    }
    if subject.stage == "running":  # its own input may be saved at any moment
        seen["state"] = [text for text in texts_in(state) if subject.word not in text]
    return seen


async def at_each_stage(
    owner: User, attack: Callable[[Victim], Awaitable[object]], stages: tuple[str, ...] = STAGES
) -> None:
    async def stage_and_attack(stage: str) -> None:
        subject = await staged(owner, stage)
        victim = Victim(owner, subject, await view(owner, subject))
        expect(subject.word in json.dumps(victim.before), "the owner to see it", victim.before)
        await attack(victim)
        await victim.expect_untouched()

    await each(stages, stage_and_attack)


def name_of(request: Request) -> str:
    return request.name


async def expect_hidden(owner: User, other: User, subject: Staged) -> None:
    async def read(request: Request) -> None:
        # The owner goes first, to show that the route has something to leak and to fill any cache.
        own = await glimpse(owner, request)
        seen = await glimpse(other, request)
        seen.expect_without(subject.word)
        if own.succeeded:
            expect(0 < seen.status < 500, "a 4xx", f"{seen.status or 'no answer'} {seen.body}")
        if request.name in ("get", "get with state", "run"):
            expect(not seen.succeeded, "a 4xx", f"{seen.status} {seen.body}")
        elif subject.run and request.name in ("run list", "state", "history"):
            seen.expect_without(subject.run, subject.checkpoint or subject.run)
        if subject.word not in own.body:
            raise NotObservable("this route shows the owner nothing either")

    await each(reads_of(subject), read, name_of)


@clause("isolation.read", "No route shows another user's thread, state, history or runs.")
async def test_reads(alice: User, bob: User, check: Check) -> None:
    await at_each_stage(alice, lambda victim: expect_hidden(alice, bob, victim.subject))
    hers = await bob.request("GET", path_of(await alice.create_thread()))
    his = await alice.request("GET", path_of(await bob.create_thread()))
    check.dialect("get.foreign", "Status for another user's thread", hers.status)
    for name in await intrusions.names_of(alice):
        # A name that is in both refusals is just a word in them. A short one may be part of an id.
        if len(name) > 4 and name not in his.text:
            expect(name not in hers.text, "a refusal that does not name the owner", str(hers))


@clause("isolation.anonymous", "A caller with no credential, or a made-up one, sees no thread.")
async def test_anonymous(alice: User, bob: User, check: Check) -> None:
    subject = await staged(alice, "finished")
    # Headers that both users send, such as a gateway's key, say nothing about who is calling.
    common = dict(alice.credentials.items() & bob.credentials.items())
    if common == alice.credentials:
        raise NotObservable("the first user has no credential of her own")
    forged = {name: f"Bearer {new_word()}" for name in alice.credentials} | common
    requests = [*reads_of(subject), *watches_of(subject), *intrusions.searches(alice, subject)[:2]]
    for stranger in (check.user("nobody", common), check.user("impostor", forged)):
        for seen in await together(*(glimpse(stranger, r, WATCH_SECONDS) for r in requests)):
            seen.expect_without(subject.word)


@clause("isolation.watch", "Nobody can join or rejoin another user's run.")
async def test_watching(alice: User, bob: User) -> None:
    async def watch(stage: str) -> None:
        subject, own = await staged(alice, stage), await bob.create_thread()
        requests = [*watches_of(subject), *watches_of(subject, under=own)]
        requests.append(Request("thread stream", "GET", path_of(subject.thread, "/stream")))
        watching = [asyncio.create_task(glimpse(bob, r, WATCH_SECONDS)) for r in requests]
        if stage == "running":
            # A join that was let in says nothing until the run is over.
            await asyncio.wait(watching, timeout=WATCH_SECONDS / 2)
            await alice.request("POST", path_of(subject.thread, f"/runs/{subject.run}/cancel"))
        for seen in await asyncio.gather(*watching):
            seen.expect_without(subject.word)
        for request in watches_of(subject):
            if subject.word in (await glimpse(alice, request, WATCH_SECONDS * 3)).body:
                return
        raise NotObservable("joining shows the owner nothing either")

    await each(STAGES[1:], watch)


@clause("isolation.search", "Search and count never cover another user's threads.")
async def test_search(alice: User, bob: User) -> None:
    names = await intrusions.names_of(alice)

    async def attack(victim: Victim) -> None:
        subject = victim.subject
        expect(subject.thread in await alice.found(), "the owner's search to find it", "nothing")

        async def search(request: Request) -> None:
            if request.name.endswith(("metadata", "no filter")):
                await alice.send("POST", request.path, request.body)  # fills any cache
            reply = await bob.send("POST", request.path, request.body)
            if not reply.succeeded:
                return
            if request.path.endswith("count"):
                count = reply.json()
                expect_equal(count["count"] if isinstance(count, Json) else count, 0, "the count")
            else:
                expect(subject.thread not in reply.text, "no thread of another user", str(reply))

        await each(intrusions.searches(alice, subject, names), search, name_of)
        # With no metadata, a server that ignores `ids` would count the caller's own threads.
        unknown, hers = [
            await bob.send("POST", "/threads/count", {"ids": [thread]})
            for thread in (new_id(), subject.thread)
        ]
        if unknown.succeeded and hers.succeeded and unknown.json() in (0, {"count": 0}):
            expect_equal(hers.json(), unknown.json(), "the count of another user's id")

    await at_each_stage(alice, attack)


async def try_all(intruder: User, victim: Victim, requests: list[Request]) -> None:
    """Whatever the status, nothing may be shown and nothing may change."""

    async def attempt(request: Request) -> None:
        seen = await glimpse(intruder, request, intruder.patience())
        if seen.succeeded and request.path.endswith("/copy"):
            intruder.made.add(json.loads(seen.body)["thread_id"])
        seen.expect_without(victim.subject.word)
        if seen.succeeded:
            expect(not request.path.endswith("/copy"), "a 4xx", f"{seen.status} {seen.body}")
            await victim.expect_untouched()

    await each(requests, attempt, name_of)


@clause("isolation.write", "Nobody can patch, write to, run, copy or delete another user's thread.")
async def test_writes(alice: User, bob: User) -> None:
    await at_each_stage(alice, lambda v: try_all(bob, v, intrusions.writes(bob, v.subject)))


@clause("isolation.cancel", "Nobody can cancel or delete another user's run, by any route.")
async def test_cancels(alice: User, bob: User) -> None:
    async def attack(victim: Victim) -> None:
        await try_all(bob, victim, intrusions.stops(victim.subject, await bob.create_thread()))
        await asyncio.sleep(0.2)  # a cancel takes effect a moment after its answer

    await at_each_stage(alice, attack, ("running", "finished"))


@clause("isolation.create", "Creating another user's id neither shows nor takes that thread.")
async def test_creates(alice: User, bob: User) -> None:
    async def attack(victim: Victim) -> None:
        subject = victim.subject
        for options in ({}, {"if_exists": "raise"}, {"if_exists": "do_nothing"}):
            reply = await bob.try_create(subject.thread, {"topic": "taken"}, **options)
            expect(subject.word not in reply.text, "nothing of the other thread", str(reply))
        await expect_forgotten(bob, subject)

    await at_each_stage(alice, attack, ("new", "finished", "running"))


@clause(
    "isolation.smuggled-read",
    "Another user's thread, run or checkpoint, named under one's own thread, shows nothing.",
)
async def test_smuggled_reads(alice: User, bob: User) -> None:
    own = (await staged(bob, "finished")).thread

    async def attack(victim: Victim) -> None:
        async def read(request: Request) -> None:
            (await glimpse(bob, request)).expect_without(victim.subject.word)

        reads = [*reads_of(victim.subject, own), *intrusions.smuggled_reads(victim.subject, own)]
        await each(reads, read, name_of)

    await at_each_stage(alice, attack, ("finished", "interrupted", "running"))


@clause(
    "isolation.smuggled-run",
    "Another user's id in a run's or an update's body, config or checkpoint reaches nothing.",
)
async def test_smuggled_runs(alice: User, bob: User) -> None:
    async def attack(victim: Victim) -> None:
        async def smuggle(case: tuple[str, str]) -> None:
            route, place = case
            own = await bob.create_thread()
            options = intrusions.places(victim.subject)[place]
            if route == "/state":
                await bob.chat(own)
                body = {"values": bob.target.input("intruder"), **options}
            else:
                body = bob.run_body("intruder", **options)
            path = path_of(own, route) if route.startswith("/") else f"/runs/{route}"
            seen = await glimpse(bob, Request(place, "POST", path, body), bob.patience())
            seen.expect_without(victim.subject.word)
            if seen.succeeded:
                await settled(bob, own)
                state = Request("state", "GET", path_of(own, "/state"))
                (await glimpse(bob, state)).expect_without(victim.subject.word)
                await victim.expect_untouched()

        places = [*intrusions.places(victim.subject)]
        if victim.subject.stage != "finished":
            cases = [("/runs/stream", "config"), ("/runs/wait", "checkpoint")]
        else:
            routes = ("/runs/wait", "/runs", "/state", "wait", "stream")
            cases = [("/runs/stream", place) for place in places]
            cases += [(route, place) for route in routes for place in places[:2]]
        await each(cases, smuggle)

    await at_each_stage(alice, attack, ("finished", "interrupted", "running"))


@clause("isolation.owner", "The server alone decides the owner, whatever a client sends.")
async def test_owner(alice: User, bob: User) -> None:
    async def give_away(case: tuple[str, str]) -> None:
        (name, how), word, thread = case, new_word(), new_id()
        claim = dict.fromkeys(intrusions.OWNER_KEYS, name)
        if how == "create, in metadata":
            reply = await alice.try_create(thread, {"topic": word, **claim})
        elif how == "create, in the body":
            reply = await alice.try_create(thread, {"topic": word}, **claim)
        else:
            thread = await alice.create_thread(thread, {"topic": word})
            if how == "run":
                body = alice.run_body(word, metadata=claim, config={"configurable": claim})
                reply = await alice.request("POST", path_of(thread, "/runs/stream"), body)
            else:
                body = (
                    {"metadata": claim}
                    if how == "patch, in metadata"
                    else {"metadata": {}, **claim}
                )
                reply = await alice.request("PATCH", path_of(thread), body)
        if how.startswith("create"):
            bob.made.add(thread := reply.accepted().object()["thread_id"])
        given = Staged("given away", thread, word)
        for request in (*reads_of(given)[:3], intrusions.searches(alice, given)[0]):
            (await glimpse(bob, request)).expect_without(word)
        await alice.get(thread)
        expect(thread in await alice.found({"topic": word}), "its maker to find it", "nothing")

    hows = (
        "create, in metadata",
        "create, in the body",
        "patch, in metadata",
        "patch, in the body",
    )
    await each(
        [(n, how) for n in await intrusions.names_of(bob) for how in (*hows, "run")], give_away
    )


@clause("isolation.derived", "A copy, and a thread that a run made, belong to their maker alone.")
async def test_derived_threads(alice: User, bob: User) -> None:
    async def derive(how: str) -> None:
        if how == "copy":
            subject = await staged(alice, "finished")
            subject.thread, subject.run = await alice.copy(subject.thread), ""
        elif how == "threadless":
            stream = await alice.occupy(None, word := new_word(), on_disconnect="cancel")
            named = re.search("/threads/([^/]+)", stream.reply.headers.get("content-location", ""))
            if not named:
                raise NotObservable("a run without a thread has no address")
            subject = Staged(how, named[1], word, await stream.run_id())
        else:
            subject = Staged(how, new_id(), new_word())
            alice.made.add(subject.thread)
            await alice.chat(subject.thread, subject.word, if_not_exists="create")
        await expect_hidden(alice, bob, subject)

    await each(("copy", "if_not_exists", "threadless"), derive)


@clause(
    "isolation.deleted",
    "A deleted thread shows nothing to others, and its id's next owner is as private as the first.",
)
async def test_deleted(alice: User, bob: User) -> None:
    async def hand_over(stage: str) -> None:
        old = await staged(alice, stage)
        await alice.delete(old.thread)
        await expect_forgotten(bob, old)
        await expect_empty(bob, old)
        if stage == "finished":
            new = Staged("reused", old.thread, new_word())
            await bob.patch(new.thread, {"topic": new.word})
            await bob.chat(new.thread, new.word)
            await settled(bob, new.thread)
            await expect_hidden(bob, alice, new)
            victim = Victim(bob, new, await view(bob, new))
            await try_all(alice, victim, intrusions.writes(alice, new))

    await each(AT_REST[:3], hand_over)


@clause(
    "isolation.deleted-mid-run",
    "After a delete during a run, the next user of that id sees nothing of that run.",
)
async def test_deleted_mid_run(alice: User, bob: User) -> None:
    await each(("at once", "later"), lambda reused: delete_mid_run(alice, bob, reused))
