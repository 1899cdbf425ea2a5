"""A run that this process has, from admission until its events leave memory."""

import asyncio
from collections.abc import Awaitable, Callable

from threadproof.reference_impl.business.runs import Admission
from threadproof.reference_impl.checkpoints.savers import RunSaver
from threadproof.reference_impl.runs.events import EventLog

# Why a run is stopped, weakest first: a later reason replaces an earlier one, never the reverse.
STOP_REASONS = (None, "shutdown", "interrupt", "rollback", "lost", "deleted")
Work = Callable[[RunSaver, EventLog], Awaitable[str | None]]  # gives the thread's next status


class LiveRun:
    def __init__(self, admission: Admission) -> None:
        self.record = admission.run
        self.thread = admission.thread
        self.lease = admission.run.lease or 0
        self.log = EventLog()
        self.turn = asyncio.Event()
        self.ended = asyncio.Event()
        self.stop_reason: str | None = None
        self._working: asyncio.Task[object] | None = None
        if self.record.status == "running":
            self.turn.set()

    async def work_in_turn(self, work: Work, saver: RunSaver) -> str | None:
        """Only this part can be cancelled. What ends a run always runs to its own end."""
        self._working = task = asyncio.current_task()
        try:
            if self.stop_reason is None:
                await self.turn.wait()
                return await work(saver, self.log)
        except asyncio.CancelledError as cancelled:
            if self.stop_reason is None:
                raise RuntimeError("The graph cancelled itself.") from None
            assert task
            task.uncancel()
            # LangGraph names here the task in which it is still saving what was finished.
            if saving := [arg for arg in cancelled.args if isinstance(arg, asyncio.Task)]:
                await asyncio.wait(saving)
        finally:
            self._working = None
        raise Stopped

    def stop(self, reason: str) -> None:
        self.stop_reason = max(self.stop_reason, reason, key=STOP_REASONS.index)
        if self._working:
            self._working.cancel()
            self._working = None


class Stopped(Exception):
    """The run's work was cut short, for its `stop_reason`."""
