"""Broken servers that need a process of their own: the reference, with parts swapped.

`python -m tests.broken.miswirings NAME serve ...` runs one. Each has many faults, because a start
takes seconds, so it also says in which words each clause must fail.
"""

import asyncio
import functools
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Miswiring:
    swap: Callable[[], None]
    failures: dict[str, str]  # clause: part of its message
    storage: str
    resilience: dict


MISWIRINGS = {}


def miswiring(failures, storage="sqlite", **resilience):
    def register(swap):
        MISWIRINGS[swap.__name__] = Miswiring(swap, failures, storage, resilience)
        return swap

    return register


def around_app(wrap):
    """`wrap(service, app)` gives the application to serve."""
    from threadproof.reference_impl import serve

    create_app = serve.create_app
    serve.create_app = lambda service: wrap(service, create_app(service))


def keep_patches_in_memory():
    from threadproof.reference_impl.business import threads

    get, unsaved = threads.get, {}

    def get_patched(*arguments, **options):
        thread = get(*arguments, **options)
        if not thread or thread.id not in unsaved:
            return thread
        return thread._replace(
            metadata=json.dumps(json.loads(thread.metadata) | unsaved[thread.id])
        )

    def patch(connection, owner, thread_id, metadata, *_):
        unsaved.setdefault(thread_id, {}).update(metadata)
        return get_patched(connection, owner, thread_id)

    threads.get, threads.patch = get_patched, patch


@miswiring(
    {
        "guests.restart.forgets": "an answer without",
        "accounts.restart.keeps": "token from before the restart",
        "resilience.sigterm.writes": "acknowledged patch",
        "resilience.sigterm.runs": "the run to end",
        "resilience.sigkill.writes": "acknowledged patch",
        "resilience.sigkill.runs": "the run to end",
    },
    recovery_seconds=0.1,
)
def keeps_the_wrong_things():
    from threadproof.reference_impl import accounts, keeper
    from threadproof.reference_impl.routes.base import Call

    async def sweep_nothing(realm):
        pass

    async def leave_at_once():
        os._exit(0)

    def wrap(service, app):
        service.drain = leave_at_once
        service.guests._key = b"the same after a restart"
        return app

    digest = accounts._digest
    accounts._digest = lambda token: digest(f"{os.getpid()} {token}")
    Call.realm = property(lambda call: call.service.durable)
    keeper.keep = sweep_nothing
    keep_patches_in_memory()
    around_app(wrap)


@miswiring(
    {
        "lazy.timing.log": "one timing line",
        "guests.store": "store",
        "accounts.stored-hashed": "hold a token",
        "resilience.replicas.one-at-a-time": "each successful answer",
        "resilience.replicas.live-runs": "once a replica has started",
        "resilience.replay-window": "no more replay",
    }
)
def thinks_it_is_alone():
    import logging

    from threadproof.reference_impl import accounts, guests
    from threadproof.reference_impl.business import runs, schema
    from threadproof.reference_impl.runs import replays, runner

    admit, start = runs.admit, runner.Runner.start

    def admit_unasked(connection, run):
        held = schema.threads.update().where(schema.threads.c.id == run.thread_id)
        connection.execute(held.values(holder=None))
        return admit(connection, run)

    async def start_unless_busy_here(self, run, *arguments):
        if not hasattr(self, "swept"):
            self.swept = True
            for left in await self.database.run(runs.all_active):
                await self.finish(left, runner.abandoned())
        return await start(self, run, *arguments)

    runs.admit, runner.Runner.start = admit_unasked, start_unless_busy_here
    replays.Replays.forget = lambda *_: None
    accounts._digest = lambda token: token
    first_store = functools.cache(functools.partial(guests._MeteredStore, lambda size: None))
    guests._MeteredStore = lambda charge: first_store()
    logging.getLogger("threadproof").addHandler(logging.StreamHandler())


def filter_in_python():
    from threadproof.reference_impl.business import search, threads

    select = search.search

    def search_all(connection, wanted, page):
        everything = page._replace(limit=1000, offset=0)
        found = [
            thread
            for thread in select(connection, replace(wanted, metadata={}), everything)
            if all(json.loads(thread.metadata).get(k) == v for k, v in wanted.metadata.items())
        ]
        return [threads.get(connection, t.owner, t.id) for t in found[page.offset :][: page.limit]]

    search.search = search_all


@miswiring(
    {
        "filters.scale.results": "threads that match",
        "filters.scale.pushed-down": "as few bytes",
        "filters.scale.one-select": "round trips",
        "resilience.database.cut": "or a 503",
        "resilience.database.stalled": "to end within",
        "resilience.database.silenced": "to end within",
        "resilience.checkpoints-down": "the server to start",
        "resilience.pools.separate": "while the checkpoint store is held",
        "resilience.pools.streams": "of one run",
    },
    storage="postgres",
    env={},  # so its deadlines are far longer than it says
    deadline_seconds=0.1,
)
def trusts_its_databases():
    from threadproof.reference_impl import refusals, service

    def hold_a_connection_for_each_request(_, app):
        pool = asyncio.Semaphore(15)

        async def holding(*request):
            async with pool:
                await app(*request)

        return holding

    filter_in_python()
    refusals.Unavailable.status = 500
    service._try_checkpoint_store = lambda backend: backend.prepare()
    around_app(hold_a_connection_for_each_request)


if __name__ == "__main__":
    from threadproof.cli import main

    MISWIRINGS[sys.argv.pop(1)].swap()
    main()
