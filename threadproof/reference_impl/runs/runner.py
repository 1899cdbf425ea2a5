"""Admits runs, executes them, and sees that each one ends on the record."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from threadproof.reference_impl import clock, jsontext, limits
from threadproof.reference_impl.business import runs, shortcuts, threads
from threadproof.reference_impl.business.database import Database
from threadproof.reference_impl.business.filters import Metadata
from threadproof.reference_impl.business.runs import Admission, Ending, Outcome, Run
from threadproof.reference_impl.business.threads import Thread
from threadproof.reference_impl.checkpoints.backend import Backend
from threadproof.reference_impl.checkpoints.savers import RunSaver
from threadproof.reference_impl.refusals import Refusal, TooMany, Unavailable
from threadproof.reference_impl.runs.events import EventLog
from threadproof.reference_impl.runs.live import LiveRun, Stopped, Work
from threadproof.reference_impl.runs.replays import Replays
from threadproof.reference_impl.settings import RunSettings

log = logging.getLogger("threadproof")


def failed(error: BaseException, thread_status: str | None = "error") -> Outcome:
    return Outcome("error", thread_status, jsontext.exact(jsontext.describe(error)))


def abandoned() -> Outcome:
    return failed(Unavailable("The server lost this run before it could finish."))


class Runner:
    def __init__(
        self,
        database: Database,
        settings: RunSettings,
        share_by: str | None,
        backend_of: Callable[[str], Backend],
    ) -> None:
        self.database = database
        self.settings = settings
        self.active: dict[str, LiveRun] = {}
        self.needs_keeper = asyncio.Event()  # there may be runs to look after
        self.has_debts = asyncio.Event()  # there may be deletions owed
        self.replays = Replays(settings.replay_seconds)
        self._share_by = share_by
        self._has_shortcuts = database.kind == "postgres"
        self._backend_of = backend_of
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = False

    def new_run(self, owner: str, thread_id: str, strategy: str, **stored: str) -> Run:
        now, lease = clock.now(), clock.now(self.settings.lease_seconds)
        run = Run(str(uuid.uuid4()), owner, thread_id, "running", strategy, now, now, lease)
        return run._replace(**stored)  # type: ignore[arg-type]

    async def start(self, run: Run, work: Work, labels: Metadata) -> LiveRun:
        if self._draining:
            raise Unavailable("The server is shutting down. Try again.")
        if len(self.active) >= limits.LIVE_RUNS:
            raise TooMany(f"The server has its limit of {limits.LIVE_RUNS} runs in progress.")
        try:
            admission = await self._admit(run)
        except Unavailable:
            self.needs_keeper.set()  # it may have landed, though its answer was lost
            raise
        self.needs_keeper.set()
        live = self.active[run.id] = LiveRun(admission)
        live.log.add("metadata", {"run_id": run.id, "thread_id": run.thread_id, "attempt": 1})
        for displaced in admission.displaced:
            self.stop(displaced, run.strategy)
        task = asyncio.create_task(self._see_through(live, work, labels))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return live

    async def _admit(self, run: Run) -> Admission:
        quick = await self.database.run(shortcuts.admit, run) if self._has_shortcuts else None
        return quick or await self.database.transact(runs.admit, run)

    def events_of(self, run_id: str) -> EventLog | None:
        live = self.active.get(run_id)
        return live.log if live else self.replays.get(run_id)

    def stop(self, run_id: str, reason: str) -> None:
        if live := self.active.get(run_id):
            live.stop(reason)

    async def _see_through(self, live: LiveRun, work: Work, labels: Metadata) -> None:
        outcome = abandoned()
        try:
            outcome = await self._record(live, await self._execute(live, work, labels))
        finally:
            live.record = live.record._replace(
                status=outcome.status,
                error=outcome.error,
                checkpoint_id=outcome.checkpoint_id,
                lease=None,
            )
            # Only now, so that whoever sees the end finds the answer saved and the thread free.
            if outcome.error:
                live.log.add("error", jsontext.stored(outcome.error))
            live.log.add("end", {"status": outcome.status})
            live.log.close()
            live.ended.set()
            del self.active[live.record.id]
            if live.stop_reason != "deleted" and live.record.strategy != runs.STATE_UPDATE:
                self.replays.keep(live.record.id, live.thread.state_key, live.log)

    async def _execute(self, live: LiveRun, work: Work, labels: Metadata) -> Outcome:
        thread = live.thread
        backend = self._backend_of(thread.owner)
        saver = RunSaver(backend, thread.state_key, not thread.has_state, partial(self._hold, live))
        is_update = live.record.strategy == runs.STATE_UPDATE
        try:
            outcome = Outcome("success", await live.work_in_turn(work, saver))
        except Stopped:
            outcome = Outcome("interrupted", "idle" if saver.head else None)
            if live.stop_reason in ("shutdown", "lost"):
                outcome = abandoned()
        except Exception as error:
            outcome = failed(error, None if is_update else "error")
            self._log_failure(live, error)
        await saver.close()
        outcome.checkpoint_id, outcome.forget, outcome.labels = saver.head, is_update, labels
        if live.stop_reason == "rollback":
            try:
                await saver.undo()
            except Unavailable as error:
                return failed(error)
            return Outcome("interrupted", forget=True)
        return outcome

    def _log_failure(self, live: LiveRun, error: Exception) -> None:
        # A traceback may quote the conversation, and a guest's must not reach a log.
        with_traceback = self.database.kind != "memory" and not isinstance(error, Refusal)
        details = error if with_traceback else None
        log.warning("Run %s failed: %s", live.record.id, type(error).__name__, exc_info=details)

    async def _hold(self, live: LiveRun) -> None:
        """Before each write: a run whose lease ran out may have been ended by another replica."""
        if live.lease - clock.now() > self.settings.lease_seconds * 1e6 / 4:
            return
        lease = clock.now(self.settings.lease_seconds)
        if not await self.database.run(runs.renew, [live.record.id], lease):
            live.stop("lost")
            raise Unavailable("The run no longer holds its thread.")
        live.lease = lease

    async def _record(self, live: LiveRun, outcome: Outcome) -> Outcome:
        """Gives what the record says, which is what the stream must say."""
        ending = Ending("error")  # if it can't be written, that is what the lapsed lease will say
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.lease_seconds):
                ending = await self._finish_despite_outages(live, outcome)
        if ending.status is None:
            if not outcome.forget and live.stop_reason != "deleted":
                await self._purge_if_deleted(live)
            return outcome if outcome.forget else Outcome("interrupted")
        return outcome if ending.status == outcome.status else abandoned()

    async def _finish_despite_outages(self, live: LiveRun, outcome: Outcome) -> Ending:
        arguments = (live.record, live.thread, outcome, self._share_by)
        while True:
            with suppress(Unavailable):
                quick = (
                    await self.database.run(shortcuts.finish, *arguments)
                    if self._has_shortcuts
                    else None
                )
                return quick or await self.finish(live.record, outcome)
            await asyncio.sleep(0.2)

    async def _purge_if_deleted(self, live: LiveRun) -> None:
        """Another replica deleted the thread, and this run may have written since."""
        thread = live.thread
        with suppress(Unavailable):  # the debt that the deletion recorded still stands
            now = await self.database.run(threads.get, thread.owner, thread.id)
            if not now or now.state_key != thread.state_key:
                live.stop("deleted")
                await self._backend_of(thread.owner).delete(thread.state_key)

    async def finish(self, run: Run, outcome: Outcome, only_if_lapsed: bool = False) -> Ending:
        linger = self.settings.replay_seconds
        ending = await self.database.transact(
            runs.finish, run, outcome, self._share_by, linger, only_if_lapsed
        )
        if ending.successor in self.active:
            self.active[ending.successor].turn.set()
        if ending.owes_cleanup:
            self.has_debts.set()
        return ending

    async def drop_runs_of(self, thread: Thread) -> bool:
        """For a deleted thread. True if nothing, here or elsewhere, can still write to it."""
        self.replays.forget_thread(thread.state_key)
        if thread.holder is None:
            return True
        doomed = [
            live for live in self.active.values() if live.thread.state_key == thread.state_key
        ]
        for live in doomed:
            live.stop("deleted")
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.lease_seconds):
                for live in doomed:
                    await live.ended.wait()
        return any(live.record.id == thread.holder and live.ended.is_set() for live in doomed)

    async def drain(self) -> None:
        """Gives runs a while to finish, then ends the rest on the record."""
        self._draining = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self.settings.drain_seconds)
        for live in self.active.values():
            live.stop("shutdown")
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self.settings.lease_seconds)
