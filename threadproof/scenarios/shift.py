"""One process's share of a block: Locust users that make the visits, and their raw samples."""

import itertools
from collections.abc import Callable
from time import perf_counter, process_time
from typing import Any, ClassVar

import gevent
import psutil
from gevent.pool import Group
from locust import User, task
from locust.exception import StopUser
from locust.runners import Runner

from threadproof.scenarios.api import Api
from threadproof.scenarios.http import Failure
from threadproof.scenarios.plan import Block, Site
from threadproof.scenarios.strain import Strain
from threadproof.scenarios.visits import Visitor

MAX_OPEN_VISITS = 10_000
_AHEAD = 0.005  # a visit is spawned this early, and then waits precisely
_TICK = 0.05  # between reports
_STALL = 0.05  # a tick this late means that the process was not running
_PAUSE_AFTER_FAILURE = 0.05  # or a closed loop would spin on a dead server
_GRACE = 2  # seconds for open visits to end, once told to stop

Report = dict[str, Any]


class Shift:
    def __init__(self, site: Site, block: Block, send: Callable[[Report], None]) -> None:
        self._block, self._send = block, send
        self._api = Api(site)
        lane = f"{block.lane}.{block.share}"
        self._visitor = Visitor(self._api, block.scenario, lane, self._take, block.lead)
        self._zero = perf_counter() + 2 * _AHEAD + block.lead + block.warmup
        self._numbers = itertools.count()
        self._open = Group()
        self._strain = Strain()
        self._rows: list[tuple[str, float, float, str]] = []
        self._examples: dict[str, str] = {}
        self._succeeded = self._failed = 0
        self._stopping = False
        self._crash = ""

    def work(self, runner: Runner) -> None:
        block, ticker = self._block, gevent.spawn(self._keep_reporting)
        ShiftUser.shift = self
        clients = len(range(block.share, block.clients or 0, block.shares))
        runner.spawn_users({ShiftUser.__name__: 1 if block.rate else clients})
        runner.user_greenlets.join()
        self._open.join()
        ticker.kill()
        self._api.client.close()
        self._strain.memory_mb = psutil.Process().memory_info().rss / 2**20
        self._report(strain=self._strain.model_dump(mode="json"), crash=self._crash)

    def stop(self) -> None:
        self._stopping = True
        gevent.spawn_later(_GRACE, self._open.kill)

    def drive(self) -> None:
        if self._block.rate:
            self._keep_arriving()
        else:
            self._strain.most_open += 1
            self._open.spawn(self._keep_visiting).join()

    def _keep_arriving(self) -> None:
        for number, second in self._block.arrivals():
            due = self._zero + second
            while (wait := due - self._visitor.lead - _AHEAD - perf_counter()) > 0:
                gevent.sleep(min(wait, _TICK))
                if self._stopping:
                    return
            if wait < -_TICK:
                gevent.sleep(0)  # behind schedule it must still yield, or no visit would run
            if self._stopping:
                return
            if len(self._open) < MAX_OPEN_VISITS:
                self._open.spawn(self._visit, number, due)
                self._strain.most_open = max(self._strain.most_open, len(self._open))
            else:
                self._strain.skipped += 1

    def _keep_visiting(self) -> None:
        while not self._stopping and perf_counter() < self._zero + self._block.seconds:
            if not self._visit(next(self._numbers), None):
                gevent.sleep(_PAUSE_AFTER_FAILURE)

    def _visit(self, number: int, due: float | None) -> bool:
        measured = (due or perf_counter()) >= self._zero
        try:
            succeeded = self._visitor.visit(number, due)
        except OSError:  # out of sockets, or of room for answers
            self._strain.skipped += 1
            return False
        except Exception as error:  # our own fault, which must not pass for a shorter run
            self._crash, self._stopping = repr(error), True
            return False
        self._strain.visits += measured
        self._succeeded += succeeded
        self._failed += not succeeded
        return succeeded

    def _take(
        self, metric: str, start: float, seconds: float, lag: float | None, failure: Failure | None
    ) -> None:
        second = start - self._zero
        # A client that hangs from warm-up onwards would otherwise leave no trace.
        if failure and self._block.clients and second + seconds >= 0:
            second = max(second, 0)
        if second < 0:
            return
        self._rows.append((metric, second, max(seconds, 0) * 1000, failure.kind if failure else ""))
        if failure:
            self._examples.setdefault(failure.kind, failure.detail)
        elif lag is not None:
            self._strain.add(metric, seconds, lag)

    def _keep_reporting(self) -> None:
        then, cpu_then = perf_counter(), process_time()
        while True:
            gevent.sleep(_TICK)
            now, cpu_now = perf_counter(), process_time()
            if now > self._zero:
                self._strain.seconds += now - then
                self._strain.cpu_seconds += cpu_now - cpu_then
                if now - then > _TICK + _STALL:
                    self._strain.stalled_seconds += now - then - _TICK
            then, cpu_then = now, cpu_now
            self._report()

    def _report(self, **last: Any) -> None:
        rows, self._rows = self._rows, []
        examples, self._examples = self._examples, {}
        progress = {
            "second": perf_counter() - self._zero,
            "succeeded": self._succeeded,
            "failed": self._failed,
            "made": {self._visitor.lane: self._visitor.made},
        }
        self._send({"lane": self._block.lane, "rows": rows, "examples": examples} | progress | last)


class ShiftUser(User):
    """In a closed loop, one client. In an open loop, the source of all arrivals."""

    shift: ClassVar[Shift]

    @task
    def work(self) -> None:
        self.shift.drive()
        raise StopUser
