"""Guests: identities that the server signs, and memory that is bounded in size and idle time."""

import asyncio
import hmac
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import Op, PutOp, Result
from langgraph.store.memory import InMemoryStore

from threadproof.reference_impl.accounts import Caller
from threadproof.reference_impl.business import threads
from threadproof.reference_impl.business.database import MemoryDatabase
from threadproof.reference_impl.checkpoints.backend import MemoryBackend
from threadproof.reference_impl.graphs import Graph
from threadproof.reference_impl.realm import Realm
from threadproof.reference_impl.refusals import TooMany
from threadproof.reference_impl.settings import GuestSettings, RunSettings

TOKEN_PREFIX = "guest-"
Charge = Callable[[int], None]
# What Python and SQLite spend around the bytes that are counted.
_BYTES_PER_GUEST = 5000
_BYTES_PER_VALUE = 400
_BYTES_PER_REQUEST = 1500
_DELETIONS_PER_TURN = 20  # deleting in memory never waits, so it would hold the event loop


class _MeteredSerializer(JsonPlusSerializer):
    def __init__(self, charge: Charge) -> None:
        super().__init__()
        self._charge = charge

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        kind, data = super().dumps_typed(obj)
        self._charge(len(data) + _BYTES_PER_VALUE)
        return kind, data


class _MeteredStore(InMemoryStore):
    def __init__(self, charge: Charge) -> None:
        super().__init__()
        self._charge = charge

    def _metered(self, ops: Iterable[Op]) -> list[Op]:
        ops = list(ops)
        self._charge(sum(len(repr(op)) + _BYTES_PER_VALUE for op in ops if isinstance(op, PutOp)))
        return ops

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return super().batch(self._metered(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await super().abatch(self._metered(ops))


class _MeteredBackend(MemoryBackend):
    def __init__(self, charge: Charge) -> None:
        super().__init__(_MeteredSerializer(charge), _MeteredStore(charge))
        self._charge = charge

    async def copy(self, source: str, destination: str) -> None:
        before = len(self._saver.blobs) + len(self._saver.writes)
        await super().copy(source, destination)
        self._charge((len(self._saver.blobs) + len(self._saver.writes) - before) * _BYTES_PER_VALUE)


class _Guest:
    def __init__(self, charge: Callable[[_Guest, int], None]) -> None:
        self.size = 0
        self.last_seen = time.monotonic()

        def meter(size: int) -> None:
            charge(self, size)

        self.backend = _MeteredBackend(meter)


class Guests:
    def __init__(self, graph: Graph, settings: GuestSettings, runs: RunSettings) -> None:
        self.realm = Realm(MemoryDatabase(), self._backend_of, graph, runs)
        self._settings = settings
        self._budget = settings.memory_mb * 1024 * 1024
        self._key = secrets.token_bytes(32)  # dies with the process, and every guest with it
        self._longest_idle_first: OrderedDict[str, _Guest] = OrderedDict()
        self._size = 0
        self._over_budget = asyncio.Event()

    def issue(self) -> str:
        """Costs no memory: a guest is first remembered when it stores something."""
        return self._signed(TOKEN_PREFIX + secrets.token_hex(16))

    def _signed(self, name: str) -> str:
        return f"{name}.{hmac.digest(self._key, name.encode(), 'sha256')[:16].hex()}"

    def identify(self, token: str) -> Caller | None:
        name = token.partition(".")[0]
        if not token.isascii() or not hmac.compare_digest(token, self._signed(name)):
            return None
        self._seen(name)
        return Caller(name, guest=True)

    def _seen(self, name: str) -> None:
        if guest := self._longest_idle_first.get(name):
            guest.last_seen = time.monotonic()
            self._longest_idle_first.move_to_end(name)

    def _guest(self, name: str) -> _Guest:
        if name not in self._longest_idle_first:
            self._longest_idle_first[name] = guest = _Guest(self._charge)
            self._charge(guest, _BYTES_PER_GUEST)
        return self._longest_idle_first[name]

    def _backend_of(self, name: str) -> MemoryBackend:
        return self._guest(name).backend

    def _charge(self, guest: _Guest, size: int) -> None:
        guest.size += size
        self._size += size
        if self._size > self._budget:
            self._over_budget.set()

    def admit_write(self, caller: Caller, size: int) -> None:
        """Charges a request that stores something. No one guest may crowd out all the others."""
        guest = self._guest(caller.name)
        if guest.size + size > self._budget / 4:
            raise TooMany(
                f"A guest's limit is {self._settings.memory_mb / 4:g} MB: "
                "sign in, or sign out to start afresh."
            )
        self._charge(guest, 3 * size + _BYTES_PER_REQUEST)  # as text, digests and index entries

    async def forget(self, name: str) -> None:
        if name not in self._longest_idle_first:
            return
        while thread_ids := await self.realm.database.run(threads.ids_of, name):
            for count, thread_id in enumerate(thread_ids, 1):
                await self.realm.delete(name, thread_id)
                if count % _DELETIONS_PER_TURN == 0:
                    await asyncio.sleep(0)
        if guest := self._longest_idle_first.pop(name, None):
            self._size -= guest.size
            del guest.backend  # it refers back to the guest, and would wait for a full collection

    async def keep_bounded(self) -> None:
        await asyncio.gather(self._keep_in_budget(), self._expire_idle())

    async def _keep_in_budget(self) -> None:
        while True:
            await self._over_budget.wait()
            # Without a pause between guests, or arrivals could outrun this.
            while self._size > self._budget and self._longest_idle_first:
                await self.forget(next(iter(self._longest_idle_first)))
            self._over_budget.clear()

    async def _expire_idle(self) -> None:
        while True:
            await asyncio.sleep(min(self._settings.idle_seconds / 4, 10))
            for live in self.realm.runner.active.values():  # waiting for an answer is not idling
                self._seen(live.thread.owner)
            idle_since = time.monotonic() - self._settings.idle_seconds
            while self._longest_idle_first:
                name, guest = next(iter(self._longest_idle_first.items()))
                if guest.last_seen > idle_since:
                    break
                await self.forget(name)
                await asyncio.sleep(0)
