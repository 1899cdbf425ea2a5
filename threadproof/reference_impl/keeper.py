"""The work that no request does: leases, other replicas' wishes, dead runs and owed deletions."""

import asyncio
import logging
from contextlib import suppress

from threadproof.reference_impl import clock
from threadproof.reference_impl.business import runs, threads
from threadproof.reference_impl.realm import Realm
from threadproof.reference_impl.refusals import Unavailable
from threadproof.reference_impl.runs.runner import abandoned

TICK_SECONDS = 0.25
IDLE_SECONDS = 300  # a look now and then, for a dead replica's runs that nobody asks about
log = logging.getLogger("threadproof")


async def keep(realm: Realm) -> None:
    """Sleeps, and sends nothing to the databases, while there is nothing to look after."""
    # Apart, so that a stalled checkpoint store can't hold up the renewal of leases.
    await asyncio.gather(_keep_runs(realm), _settle_debts(realm))


async def _until_set(event: asyncio.Event, timeout: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
    event.clear()


async def _keep_runs(realm: Realm) -> None:
    runner = realm.runner
    while True:
        runner.needs_keeper.clear()
        more_to_do = True
        try:
            await _renew_leases(realm)
            more_to_do = await _compare_with_records(realm)
        except Unavailable:
            pass
        except Exception:
            log.exception("Looking after runs failed")
        if not more_to_do:
            await _until_set(runner.needs_keeper, IDLE_SECONDS)
        await asyncio.sleep(min(TICK_SECONDS, runner.settings.lease_seconds / 8))


async def _renew_leases(realm: Realm) -> None:
    seconds = realm.runner.settings.lease_seconds
    soon, lease = clock.now(seconds * 2 / 3), clock.now(seconds)
    if due := [live for live in realm.runner.active.values() if live.lease < soon]:
        renewed = await realm.database.run(runs.renew, [live.record.id for live in due], lease)
        if renewed == len(due):  # otherwise each one finds out for itself, before it next writes
            for live in due:
                live.lease = lease


async def _compare_with_records(realm: Realm) -> bool:
    runner = realm.runner
    ours = dict(runner.active)  # from before the read, so that each is on record by then
    on_record = await realm.database.run(runs.all_active)
    for row in on_record:
        if live := runner.active.get(row.id):
            if row.cancel:
                live.stop(row.cancel)
            if row.status == "running":
                live.turn.set()
        elif row.lease < clock.now():
            outcome = abandoned()
            outcome.forget = row.strategy == runs.STATE_UPDATE
            await runner.finish(row, outcome, only_if_lapsed=True)
    for gone in ours.keys() - {row.id for row in on_record}:
        ours[gone].stop("lost")
    return bool(on_record)


async def _settle_debts(realm: Realm) -> None:
    while True:
        wait: float = IDLE_SECONDS
        try:
            for debt in await realm.database.run(threads.next_cleanups):
                wait = min(max(debt.due - clock.now(), 0) / 1e6, IDLE_SECONDS)
                if wait:
                    break
                await realm.delete(debt.owner, debt.thread_id, debt.state_key)
                await realm.purge(debt.owner, debt.state_key)
        except Unavailable:
            wait = realm.runner.settings.lease_seconds
        except Exception:
            log.exception("Deleting a thread's checkpoints failed")
        await _until_set(realm.runner.has_debts, wait)
