"""Counts the database round trips of single operations, through the taps."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from threadproof.harness.check import Check, Session
from threadproof.harness.client import User
from threadproof.harness.deployment import Deployment
from threadproof.harness.verdicts import NotObservable, Unsupported, Violation

# An operation has ended when the server has left its databases alone for this long.
_QUIET_SECONDS = 0.015
_LONGEST_WAIT = 0.3  # for a server that never does


class RoundTripCounter:
    def __init__(self, deployment: Deployment) -> None:
        stores = {"business": deployment.business, "checkpoint": deployment.checkpoints}
        self._taps = {name: store.tap for name, store in stores.items() if store and store.tap}
        self._check = Check(Session(deployment.target, deployment, seed=0), "round trips")
        self._user = self._check.account(0, "alice")
        self.counts: dict[tuple[str, str], list[int]] = defaultdict(list)  # by operation and store

    def count_once(self) -> None:
        """Take one thread through its life."""
        self._check.run(self._live(self._user))

    def close(self) -> None:
        self._check.close()

    async def _live(self, user: User) -> None:
        made: list[str] = []

        async def create() -> None:
            made.append(await user.create_thread())

        await self._count("create", create)
        for thread in made:
            for operation, perform in _operations(user, thread).items():
                await self._count(operation, perform)

    async def _count(self, operation: str, perform: Callable[[], Awaitable[object]]) -> None:
        before = self._totals()
        # An operation that fails is for the clauses to judge.
        with suppress(Unsupported, NotObservable, Violation):
            await perform()
            for store, total in (await self._settled()).items():
                self.counts[operation, store].append(total - before[store])

    def _totals(self) -> dict[str, int]:
        return {store: tap.traffic().round_trips for store, tap in self._taps.items()}

    async def _settled(self) -> dict[str, int]:
        """A server may finish its bookkeeping after it has answered."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            totals = self._totals()
            await asyncio.sleep(_QUIET_SECONDS)
            if totals == self._totals() or time.monotonic() > deadline:
                return totals


def _operations(user: User, thread: str) -> dict[str, Callable[[], Awaitable[object]]]:
    return {
        "get": lambda: user.get(thread),
        "patch": lambda: user.patch(thread, {"title": "counted"}),
        "search": user.search,
        "run": lambda: user.chat(thread),
        "history": lambda: user.history(thread),
        "delete": lambda: user.delete(thread),
    }
