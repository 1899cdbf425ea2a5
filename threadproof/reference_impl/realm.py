"""Threads on one pair of stores. Accounts have a durable realm, guests one in memory."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from time import perf_counter

from threadproof.reference_impl import clock, graphs
from threadproof.reference_impl.accounts import Caller
from threadproof.reference_impl.business import threads
from threadproof.reference_impl.business.batching import BatchedInserts
from threadproof.reference_impl.business.database import Database
from threadproof.reference_impl.business.filters import Metadata, Visibility
from threadproof.reference_impl.business.threads import NewThread, Thread
from threadproof.reference_impl.checkpoints.backend import Backend
from threadproof.reference_impl.checkpoints.copying import config_at
from threadproof.reference_impl.checkpoints.savers import ThreadSaver
from threadproof.reference_impl.graphs import Graph
from threadproof.reference_impl.refusals import Conflict, Unavailable
from threadproof.reference_impl.runs.runner import Runner
from threadproof.reference_impl.settings import RunSettings

Seed = Callable[[ThreadSaver], Awaitable[None]]  # writes a new thread's first checkpoints


@dataclass
class Phases:
    milliseconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = perf_counter()
        yield
        self.milliseconds[name] = (perf_counter() - started) * 1000


class Realm:
    def __init__(
        self,
        database: Database,
        backend_of: Callable[[str], Backend],
        graph: Graph,
        settings: RunSettings,
        share_by: str | None = None,
    ) -> None:
        self.database = database
        self.backend_of = backend_of
        self.graph = graph
        self.share_by = share_by
        self.runner = Runner(database, settings, share_by, backend_of)
        self._inserts = BatchedInserts(database)

    def new_thread(self, owner: str, thread_id: str, metadata: Metadata) -> NewThread:
        return threads.new(owner, thread_id, metadata, self.share_by)

    async def create(
        self,
        new: NewThread,
        keep_existing: bool = False,
        seed: Seed | None = None,
        phases: Phases | None = None,
    ) -> Thread:
        """Without a seed, this stays off the checkpoint store."""
        phases = phases or Phases()
        owner, thread_id = new.row["owner"], new.row["id"]
        # A second try, for a racing create that won between our look and our insert.
        for _ in range(2 if keep_existing else 1):
            if keep_existing:
                with phases.timed("metadata_lookup"):
                    existing = await self.database.run(threads.get, owner, thread_id)
                if existing:
                    return self.noticed(existing)
            if seed:
                await self._seed(new, seed, phases)
            with phases.timed("metadata_create"):
                inserted = await self._inserts.insert(new)
            if inserted:
                return new.thread
            if seed:
                await self.backend_of(owner).delete(new.row["state_key"])
        raise Conflict("A thread with this id exists already.")

    async def _seed(self, new: NewThread, seed: Seed, phases: Phases) -> None:
        """Before the record exists, so that no run can get in ahead of these checkpoints."""
        new.row["has_state"] = True
        saver = self.saver(new.thread)
        try:
            with phases.timed("checkpoint_create"):
                await seed(saver)
        except Unavailable:
            await self.database.transact(threads.owe_cleanup, new.thread, self._after_any_writer())
            self.runner.has_debts.set()
            raise
        except Exception:
            await saver.backend.delete(saver.key)
            raise

    def noticed(self, thread: Thread) -> Thread:
        """A thread that is busy elsewhere may be held by a process that has died."""
        if thread.holder and thread.holder not in self.runner.active:
            self.runner.needs_keeper.set()
        return thread

    async def owned(self, caller: Caller, thread_id: str) -> Thread:
        if not (thread := await self.database.run(threads.get, caller.name, thread_id)):
            raise threads.no_such_thread()
        return self.noticed(thread)

    async def readable(self, caller: Caller, thread_id: str) -> Thread:
        """The caller's own, or else its checkpoint-only thread, or else one shared by task."""
        thread = await self.database.run(threads.get, caller.name, thread_id)
        if not thread and not caller.guest:
            shared = (
                await self.database.run(threads.get_shared, thread_id) if self.share_by else None
            )
            try:
                thread = await self.checkpoint_only(caller, thread_id)
            except Unavailable:
                if not shared:
                    raise
            thread = thread or shared
        if not thread:
            raise threads.no_such_thread()
        return self.noticed(thread)

    async def checkpoint_only(self, caller: Caller, thread_id: str) -> Thread | None:
        """An older deployment's thread, stored under the client's id and without a record."""
        backend = self.backend_of(caller.name)
        saved = await backend.with_saver(lambda saver: saver.aget_tuple(config_at(thread_id)))
        # MySQL's default collation also finds ids that differ in case or accents.
        if not saved or saved.config["configurable"]["thread_id"] != thread_id:
            return None
        if not caller.admin and saved.metadata.get("user_id") != caller.name:
            return None
        time = round(datetime.fromisoformat(saved.checkpoint["ts"]).timestamp() * 1e6)
        row = {**threads.new(caller.name, thread_id, {}, None).row, "state_key": thread_id}
        return NewThread({**row, "created": time, "updated": time}, []).thread

    def saver(self, thread: Thread) -> ThreadSaver:
        return ThreadSaver(self.backend_of(thread.owner), thread.state_key)

    def graph_of(self, thread: Thread) -> Graph:
        return graphs.bind(self.graph, self.saver(thread))

    async def create_temporary(self, new: NewThread) -> Thread:
        new.row["visibility"] = int(Visibility.TEMPORARY)
        return await self.create(new)

    async def delete(self, owner: str, thread_id: str, key: str | None = None) -> Thread | None:
        """Once the record is gone nobody can reach the checkpoints, so those may follow later."""
        due = self._after_any_writer()
        thread = await self.database.transact(threads.delete, owner, thread_id, due, key)
        if thread and thread.has_state:
            no_writer_left = await self.runner.drop_runs_of(thread)
            with suppress(Unavailable):
                await self.purge(owner, thread.state_key, settle=no_writer_left)
                if no_writer_left:
                    return thread
            self.runner.has_debts.set()
        return thread

    def _after_any_writer(self) -> int:
        return clock.now(2 * self.runner.settings.lease_seconds)

    async def purge(self, owner: str, state_key: str, settle: bool = True) -> None:
        await self.backend_of(owner).delete(state_key)
        if settle:
            await self.database.transact(threads.settle_cleanup, state_key)
