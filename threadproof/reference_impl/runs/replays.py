"""Finished runs' events, kept a while for clients that rejoin. Bounded in time and in size."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from threadproof.reference_impl import limits
from threadproof.reference_impl.runs.events import EventLog

_BYTES_PER_RUN = 1500


class _Kept(NamedTuple):
    log: EventLog
    state_key: str
    expiry: asyncio.TimerHandle


class Replays:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._oldest_first: OrderedDict[str, _Kept] = OrderedDict()
        self._by_thread: dict[str, set[str]] = {}
        self._bytes = 0

    def keep(self, run_id: str, state_key: str, log: EventLog) -> None:
        expiry = asyncio.get_running_loop().call_later(self._seconds, self.forget, run_id)
        self._oldest_first[run_id] = _Kept(log, state_key, expiry)
        self._by_thread.setdefault(state_key, set()).add(run_id)
        self._bytes += log.size + _BYTES_PER_RUN
        while self._bytes > limits.REPLAY_BYTES:
            self.forget(next(iter(self._oldest_first)))

    def get(self, run_id: str) -> EventLog | None:
        kept = self._oldest_first.get(run_id)
        return kept.log if kept else None

    def forget(self, run_id: str) -> None:
        if kept := self._oldest_first.pop(run_id, None):
            kept.expiry.cancel()
            self._bytes -= kept.log.size + _BYTES_PER_RUN
            self._by_thread[kept.state_key].remove(run_id)
            if not self._by_thread[kept.state_key]:
                del self._by_thread[kept.state_key]

    def forget_thread(self, state_key: str) -> None:
        for run_id in [*self._by_thread.get(state_key, ())]:
            self.forget(run_id)
