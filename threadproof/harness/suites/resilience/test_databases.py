"""The databases fail, and come back."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from threadproof.errors import TargetError
from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.probes.tap import Tap
from threadproof.harness.suites.core.stages import RESUMABLE, Staged, staged
from threadproof.harness.suites.credentials import known_password, submit, unthrottled
from threadproof.harness.suites.restarts import Cutoff, restart, server_of, shorten_timeouts
from threadproof.harness.suites.stores import (
    checkpoint_store,
    checkpoints_held,
    in_flight,
    patient,
    promptly,
    use_business_routes,
)
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Violation,
    current_case,
    expect,
    with_growing_window,
)

Trouble = Callable[[Tap], AbstractContextManager[None]]
# Each broken connection in a pool may cost one request, so there are rounds enough for a big one.
ROUNDS_TO_RECOVER = 8
MORE_THAN_A_POOL = 40


def taps_of(check: Check) -> dict[str, Tap]:
    stores = {"business": check.deployment.business, "checkpoints": check.deployment.checkpoints}
    if not (taps := {name: store.tap for name, store in stores.items() if store and store.tap}):
        raise NotObservable("this needs a database server that the harness has put a tap on")
    return taps


async def one_round(user: User, subject: Staged) -> list[Reply]:
    """Requests for both stores. Each ends in time, with the truth or with a 503."""
    made = new_id()
    user.made.add(made)
    base, scope = path_of(subject.thread), {"metadata": user.scope}
    requests = [
        (made, "POST", "/threads", scope | {"thread_id": made}),
        (subject.word, "GET", base, None),
        (subject.word, "POST", "/threads/search", {"metadata": {"topic": subject.word}}),
        (subject.word, "GET", f"{base}/state", None),
        (subject.word, "POST", f"{base}/history", {"limit": 1}),
        (subject.run, "GET", f"{base}/runs", None),
    ]
    # One request may wait for a connection, and then for a command on it.
    allowed = 2 * user.target.resilience.deadline_seconds + user.target.timeout / 2
    async with in_flight(user.send(*request[1:]) for request in requests) as sent:
        await asyncio.wait(sent, timeout=allowed)
        for task, (word, method, path, _) in zip(sent, requests, strict=True):
            expect(task.done(), f"{method} {path} to end within {allowed:g} s", "still waiting")
            reply = task.result()
            truthful = reply.status == 503 or (reply.succeeded and word in reply.text)
            expect(truthful, f"the right answer or a 503 from {reply.route}", str(reply))
    return [task.result() for task in sent]


async def expect_recovery(user: User, subject: Staged) -> None:
    give_up = time.monotonic() + user.target.resilience.deadline_seconds + user.target.timeout / 2
    rounds = 0
    while failed := [str(r) for r in await one_round(user, subject) if not r.succeeded]:
        rounds += 1
        may_go_on = rounds < ROUNDS_TO_RECOVER or time.monotonic() < give_up
        expect(may_go_on, "requests to succeed again without a restart", failed)
        await asyncio.sleep(0.1)


async def live_through(check: Check, trouble: Trouble) -> None:
    taps = taps_of(check)
    await shorten_timeouts(check)
    alice = patient(check.account(0, "alice"))
    subject = await staged(alice, "finished")
    try:
        for name, tap in taps.items():
            current_case.set((name,))
            await one_round(alice, subject)  # fills the pools
            cutoff = Cutoff(alice, seconds=1)
            with suppress(NotObservable):
                await cutoff.begin()
            if not tap.open_connections:
                raise NotObservable(f"the server keeps no connection through the {name} tap")
            with trouble(tap):
                created, *_ = await one_round(alice, subject)
            await expect_recovery(alice, subject)
            if created.succeeded:
                await alice.get(created.object()["thread_id"])
            await cutoff.expect_recovery()
            if cutoff.stream:
                await cutoff.stream.finish()
    except Violation:
        server_of(check).kill()  # it may never come round, and the next clause needs it
        await restart(check, check.target.resilience.env, alice)
        raise
    finally:
        if trouble is silenced:
            await _shed_silenced_connections(alice, subject, taps)


async def _shed_silenced_connections(user: User, subject: Staged, taps: dict[str, Tap]) -> None:
    for tap in taps.values():
        tap.cut()
    for _ in range(ROUNDS_TO_RECOVER):
        with suppress(Violation):
            await expect_recovery(user, subject)
            return


@contextmanager
def silenced(tap: Tap) -> Iterator[None]:
    tap.silence()
    yield


@clause(
    "resilience.database.cut",
    "When its connections are cut, requests get a 503, no run is left stuck, and later requests "
    "succeed without a restart.",
)
async def test_cut(check: Check) -> None:
    await live_through(check, Tap.down)


@clause(
    "resilience.database.stalled",
    "While a database stalls, requests end by their deadline with a 503. Later ones succeed.",
)
async def test_stalled(check: Check) -> None:
    await live_through(check, Tap.stalled)


@clause(
    "resilience.database.silenced",
    "Connections that die without a word are given up by their deadline, and replaced.",
)
async def test_silenced(check: Check) -> None:
    await live_through(check, silenced)


@clause(
    "resilience.checkpoints-down",
    "With the checkpoint store down, the server starts and serves login, create, get and search.",
)
async def test_checkpoints_down(check: Check, alice: User) -> None:
    if not (tap := taps_of(check).get("checkpoints")):
        raise NotObservable("this needs a checkpoint store with a URL of its own")
    subject, server = await staged(alice, "finished"), server_of(check)
    try:
        with tap.down():
            try:
                await restart(check, check.target.resilience.env, alice)
            except TargetError as error:
                raise Violation("the server to start", str(error)) from None
            await use_business_routes(alice, subject.thread)
            with suppress(NotObservable):
                unthrottled(await submit(check, "login", known_password(check))).ok()
            if all(reply.succeeded for reply in await one_round(patient(alice), subject)):
                raise NotObservable("the server reads its checkpoints by another way than the tap")
        await expect_recovery(alice, subject)
        await alice.chat(subject.thread)
    except Violation:
        server.kill()
        await restart(check, check.target.resilience.env, alice)
        raise


@clause(
    "resilience.pools.separate",
    "Requests that wait for the checkpoint store leave the business database's connections free.",
)
async def test_separate_pools(check: Check, alice: User) -> None:
    if checkpoint_store(check).kind == "sqlite":
        raise NotObservable("a lock on SQLite holds up no reader")
    subject = await staged(patient(alice), "finished")
    read = ("GET", path_of(subject.thread, "/state"))

    async def attempt(seconds: float) -> None:
        async with in_flight(alice.send(*read) for _ in range(MORE_THAN_A_POOL)) as reads:
            async with checkpoints_held(check):
                await asyncio.sleep(seconds)
                shed = sum(task.done() for task in reads)  # a server may refuse at once
                business = use_business_routes(alice, subject.thread)
                await promptly(
                    check, "business requests while the checkpoint store is held", business
                )
                ended = [task.result() for task in reads if task.done()]
            await asyncio.wait(reads, timeout=check.target.timeout)
        if any(reply.succeeded for reply in ended):
            raise NotObservable("holding the checkpoint store does not stop this server's reads")
        if len(ended) - shed > MORE_THAN_A_POOL / 4:
            late = f"an answer only after {len(ended)} of them had given up"
            raise Unproven(Violation("business requests beside those that wait", late))

    await with_growing_window(attempt, (0.3, 0.3, 0.3))


@clause("resilience.pools.streams", "Following a run's stream takes no database connection.")
async def test_streams(check: Check, alice: User) -> None:
    taps = taps_of(check).values()
    thread = await patient(alice).create_thread()
    run = await (await alice.occupy(thread, **RESUMABLE)).run_id()
    before = sum(tap.open_connections for tap in taps)

    async def follow() -> None:
        (await alice.rejoin(thread, run)).reply.offered()

    for number in range(MORE_THAN_A_POOL):  # one by one, so that a pool has no reason to grow
        await promptly(check, f"stream {number + 1} of one run", follow())
    grown = sum(tap.open_connections for tap in taps) - before
    expect(grown < MORE_THAN_A_POOL, f"fewer connections than {MORE_THAN_A_POOL} streams", grown)
    await promptly(check, "requests beside open streams", use_business_routes(alice, thread))
