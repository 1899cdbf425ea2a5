"""Who a guest is, what it can do, and whom it never meets."""

import asyncio
import time
from itertools import pairwise
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.script import Script
from threadproof.harness.suites.core import intrusions
from threadproof.harness.suites.core.reuse import WATCH_SECONDS
from threadproof.harness.suites.core.stages import (
    glimpse,
    new_word,
    reads_of,
    require_seen,
    staged,
    watches_of,
)
from threadproof.harness.suites.core.test_isolation import Victim, try_all, view
from threadproof.harness.suites.credentials import cookie_guest, token_guest
from threadproof.harness.suites.filters.corpus import Corpus, expect_count
from threadproof.harness.suites.filters.oracle import Query
from threadproof.harness.suites.stores import in_flight
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Violation,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)

# One fixed word, because nothing can remove it from an account's store again.
ACCOUNT_WORD = "threadproof"


async def expect_apart(guests: list[User]) -> None:
    threads = await together(*(guest.create_thread() for guest in guests))
    for guest, thread in zip(guests, threads, strict=True):
        expect_equal(await guest.found(), [thread], f"the threads of {guest.name}")


@clause(
    "guests.cookie",
    "A caller with no credential, or an empty token, is a new guest, whom a cookie keeps.",
)
async def test_cookie(check: Check) -> None:
    empty = [{}, {}, {"Authorization": "Bearer"}, {"Authorization": ""}, {"x-api-key": ""}]
    guests = [
        await cookie_guest(check, f"visitor{n}", **headers) for n, headers in enumerate(empty)
    ]
    await expect_apart(guests)
    # Any request can be the first contact.
    first = check.user("newcomer", {})
    await first.get(await first.create_thread())


@clause("guests.token", "POST /guest gives a token that stands for a new guest each time.")
async def test_token(check: Check) -> None:
    guests = await together(*(token_guest(check, f"guest{number}") for number in range(3)))
    await expect_apart(guests)
    returning = check.user("returning", guests[0].credentials)
    expect_equal(await returning.found(), await guests[0].found(), "the token's threads")


@clause("guests.issued", "A guest's identity is the server's to issue: a made-up cookie is nobody.")
async def test_issued(check: Check, alice: User) -> None:
    guest = await cookie_guest(check)
    threads = [await guest.create_thread(), await alice.create_thread()]
    issued = dict(guest.http.cookies)
    expect(issued, "a cookie at first contact", "none")
    claims = [new_id(), new_id().replace("-", ""), *await intrusions.names_of(alice)]
    forgeries = [dict.fromkeys(issued, claim) for claim in claims]
    forgeries.append({name: value[: len(value) // 2] for name, value in issued.items()})
    for cookies in forgeries:
        header = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
        check.deployment.keep_secret(*(value for value in cookies.values() if value not in claims))
        reply = await (forger := check.user("forger", header)).try_create()
        if not reply.succeeded:
            forger.made.clear()
        known = [*threads, reply.object()["thread_id"]] if reply.succeeded else threads
        found = await check.user("copier", header).request("POST", "/threads/search", {})
        met = [thread for thread in known if thread in found.text]
        expect_equal(met, [], "the threads that a made-up cookie leads to")


@clause("guests.same-api", "A guest has the same thread API as an account.")
async def test_same_api(check: Check, alice: User, secret: str) -> None:
    async def statuses(user: User) -> dict[str, int]:
        subject = await staged(user, "finished")
        thread = subject.thread
        await user.chat(thread, secret)
        for word in (subject.word, secret):
            require_seen(user, word, await user.state(thread))
            require_seen(user, word, await user.history(thread))
        await user.patch(thread, {"title": secret})
        expect_equal(await user.found({"title": secret, "topic": subject.word}), [thread], "found")
        await user.expect_count(1, {"title": secret})
        requests = [*reads_of(subject), *watches_of(subject)[:2]]
        seen = {request.name: (await glimpse(user, request)).status for request in requests}
        seen["copy"] = (await user.make(path_of(thread, "/copy"), None)).status
        await user.delete(thread)
        return seen | {"deleted": (await user.request("GET", path_of(thread))).refused}

    guests = [await cookie_guest(check), await token_guest(check)]
    account, *others = await together(*(statuses(user) for user in (alice, *guests)))
    for seen in others:
        expect_equal(seen, account, "the statuses that an account gets")


@clause("guests.filters", "A guest's searches follow the same rules as an account's.")
async def test_filters(check: Check) -> None:
    if "filters" not in check.target.profiles:
        raise NotObservable("only the `filters` profile says what those rules are")
    guest, corpus = await token_guest(check), Corpus()
    values: list[Any] = [None, 1, True, "1", "a", "A ", [1], [1, 2], 2**64, 2**64 + 1]
    others: list[dict[str, Any]] = [{"title": "Plan"}, {"system": 1}, {"thread_type": "scheduler"}]
    await corpus.add_all(guest, [*({"value": value} for value in values), *others])
    plain = [Query(page_size=5), Query(include_system=True), Query(title="plan")]
    await corpus.judge_all(guest, [*plain, *(Query({"value": value}) for value in values)])


@clause(
    "guests.isolation",
    "No guest sees or changes another guest's or an account's thread, nor an account a guest's.",
)
async def test_isolation(check: Check, alice: User) -> None:
    visitor, guest = await cookie_guest(check), await token_guest(check)
    pairs = [
        *((alice, guest), (guest, alice), (guest, await token_guest(check, "other"))),
        (visitor, await cookie_guest(check, "passer")),
    ]

    async def attack(pair: tuple[User, User]) -> None:
        owner, other = pair
        subject = await staged(owner, "finished")
        victim = Victim(owner, subject, await view(owner, subject))
        searches = intrusions.searches(owner, subject)
        for request in (*reads_of(subject), *searches):
            seen = await glimpse(other, request)
            seen.expect_without(subject.word)
        for seen in await together(
            *(glimpse(other, r, WATCH_SECONDS) for r in watches_of(subject))
        ):
            seen.expect_without(subject.word)
        topic = {"metadata": {"topic": subject.word}}
        for user, wanted in ((owner, 1), (other, 0)):
            await expect_count(user, topic, wanted, f"{user.name}'s count")
        # With if_not_exists, the other may rightly make a thread of its own under that id.
        writes = [r for r in intrusions.writes(other, subject) if "if_not_exists" not in r.name]
        await try_all(other, victim, [*intrusions.stops(subject, new_id())[:5], *writes])
        await victim.expect_untouched()

    await each(pairs, attack, lambda pair: f"{pair[1].name} at {pair[0].name}'s thread")


@clause("guests.same-id", "Guests and accounts that choose the same thread id never meet.")
async def test_same_id(check: Check, alice: User) -> None:
    users = [
        await token_guest(check),
        alice,
        await cookie_guest(check),
        await token_guest(check, "last"),
    ]
    thread, words = new_id(), {user: new_word() for user in users}

    async def expect_own(user: User) -> None:
        views = [await user.get(thread), await user.state(thread), await user.history(thread)]
        for seen in views:
            require_seen(user, words[user], seen)
        runs = await user.runs(thread)
        expect_equal(len(runs), 1, f"the number of {user.name}'s runs")
        met = [other.name for other in words if words[other] in str([views, runs])]
        expect_equal(met, [user.name], "whose words are in the thread")

    for user in users:
        await user.create_thread(thread, {"topic": words[user]})
    await together(*(user.chat(thread, words[user]) for user in users))
    while users:
        await together(*(expect_own(user) for user in users))
        await users.pop(0).delete(thread)


@clause(
    "guests.store", "A graph's store is the guest's own: kept across its threads, and unshared."
)
async def test_store(check: Check, alice: User) -> None:
    check.needs_probe_graph()
    guests = [
        await token_guest(check),
        await cookie_guest(check),
        await token_guest(check, "other"),
    ]
    words = {alice: ACCOUNT_WORD} | {guest: new_word() for guest in guests}

    async def turn(user: User, script: Script) -> list[str]:
        await user.chat(thread := await user.create_thread(), script=script)
        return list((await user.state(thread))["values"].get("recalled", []))

    await together(*(turn(user, Script(tokens=1, remember=words[user])) for user in words))
    recalled = await together(*(turn(user, Script(tokens=1, recall=1)) for user in words))
    for user, found in zip(words, recalled, strict=True):
        theirs = [word for word in found if word in words.values()]
        expect_equal(theirs, [words[user]], f"the words in {user.name}'s store")


@clause("guests.blocking-nodes", "A graph node that blocks stalls nobody else's stream.")
async def test_blocking_nodes(check: Check, alice: User) -> None:
    check.needs_probe_graph()
    blockers, watcher = [alice, await token_guest(check)], await token_guest(check, "watcher")
    stream = await watcher.stream(
        await watcher.create_thread(), script=Script(tokens=4000, pace=0.02)
    )
    await stream.next_token()

    async def attempt(seconds: float) -> None:
        script = Script(tokens=1, block=seconds)
        turns = [user.chat(await user.create_thread(), script=script) for user in blockers]
        arrivals = [time.monotonic()]
        async with in_flight(turns) as blocked:
            while not all(task.done() for task in blocked):
                await stream.next_token()
                arrivals.append(time.monotonic())
            await asyncio.gather(*blocked)
        longest = max(later - earlier for earlier, later in pairwise(arrivals))
        if longest > seconds * 0.7:
            gap = f"no token for {longest:.1f} s"
            raise Unproven(Violation(f"tokens while a node blocks for {seconds:g} s", gap))

    await with_growing_window(attempt, (0.25, 1.0, 4.0))
