"""What stays off the checkpoint store, seen by locking, stalling and counting there."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import new_id
from threadproof.harness.probes.store import Store
from threadproof.harness.suites.credentials import known_password, submit, unthrottled
from threadproof.harness.suites.experiments import Experiments, Findings
from threadproof.harness.suites.stores import (
    checkpoint_store,
    checkpoints_held,
    in_flight,
    patient,
    promptly,
    try_write_state,
    use_business_routes,
)
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Violation,
    expect,
    together,
    with_growing_window,
)

CREATES = 20


async def while_held(check: Check, findings: Findings) -> None:
    alice = patient(check.account(0, "alice"))
    thread, written = await alice.create_thread(), await alice.create_thread()
    await together(alice.chat(thread), alice.chat(written))
    # Nothing is sent before the first await, by which time the store is held.
    needy = (try_write_state(alice, written), _initialize(alice))
    async with in_flight(needy) as (writing, initializing):
        async with checkpoints_held(check):
            with findings.on("creates"):
                creates = (alice.create_thread() for _ in range(CREATES))
                await promptly(check, f"{CREATES} creates while the store is held", *creates)
            with findings.on("business routes"):
                await promptly(check, "the business routes", _business_routes(check, alice, thread))
            early = [task.result() for task in (writing, initializing) if task.done()]
            wrote, initialized = (
                t.done() and t.result().succeeded for t in (writing, initializing)
            )
        await asyncio.wait((writing, initializing), timeout=check.target.timeout)
    if wrote or sum(reply.status < 500 for reply in early) == len(needy):
        findings.verdicts.clear()
        raise NotObservable("holding the checkpoint store does not stop this server's writes")
    with findings.on("initialize"):
        expect(not initialized, "no success before the checkpoint is written", "success meanwhile")


async def _initialize(user: User) -> Reply:
    thread = new_id()
    user.made.add(thread)
    body = {"thread_id": thread, "metadata": user.scope, "initialize_checkpoint": True}
    return await user.send("POST", "/threads", body)


async def _business_routes(check: Check, user: User, thread: str) -> None:
    await use_business_routes(user, thread)
    await user.patch(thread, {"title": "Held"})
    await user.try_create(thread, if_exists="do_nothing")
    await user.search({"title": "Held"})
    await user.expect_count(1, {"title": "Held"})
    with suppress(NotObservable):
        unthrottled(await submit(check, "login", known_password(check))).ok()
    admin = check.deployment.admin
    for route in check.target.business_routes:
        if admin or not route.admin:
            caller = patient(check.user("admin", admin.headers)) if admin and route.admin else user
            (await caller.request(route.method, route.path, route.body)).ok()


@clause(
    "lazy.create.store-held",
    f"{CREATES} concurrent creates finish while the checkpoint store is locked or stalled.",
)
async def test_creates(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, while_held, "creates")


@clause(
    "lazy.business-routes",
    "Get, patch, search, count, login and the target's business routes need no checkpoint store.",
)
async def test_business_routes(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, while_held, "business routes")


@clause("lazy.initialize.waits", "initialize_checkpoint is not acknowledged before it is written.")
async def test_initialize_waits(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, while_held, "initialize")


def activity(store: Store) -> Counter[str]:
    seen = Counter({f"rows in {table}": rows for table, rows in store.row_counts().items()})
    if store.tap:
        traffic = store.tap.traffic()
        seen.update({"connections": traffic.connections, "round trips": traffic.round_trips})
    return seen


@clause(
    "lazy.create.store-untouched",
    "Creates cause no row in the checkpoint store and no traffic to it, even in the background.",
)
async def test_untouched(check: Check, alice: User) -> None:
    store = checkpoint_store(check)
    thread, before = await alice.create_thread(), activity(store)
    await alice.chat(thread)
    if not activity(store) - before:
        raise NotObservable("not even a run shows in this checkpoint store")

    async def attempt(_: float) -> None:
        start, before = time.monotonic(), activity(store)
        await together(*(alice.create_thread() for _ in range(CREATES)))
        await asyncio.sleep(0.1)
        after = activity(store)
        if max((after - before).values(), default=0) < CREATES / 2:
            return
        # The server's chores, or its other users, would go on just the same without us.
        await asyncio.sleep(time.monotonic() - start)
        if max((activity(store) - after).values(), default=0) >= CREATES / 4:
            raise Unproven
        raise Unproven(Violation(f"a quiet store during {CREATES} creates", after - before))

    await with_growing_window(attempt)
