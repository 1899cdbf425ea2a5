"""What one arrival does in each scenario, and which metrics it gives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from time import perf_counter
from typing import Protocol

from threadproof.scenarios import dataset
from threadproof.scenarios.api import Api, Caller, require
from threadproof.scenarios.clock import sleep_until
from threadproof.scenarios.http import Failure
from threadproof.scenarios.plan import CONVERSATIONS, FIRST_TURN, SCENARIOS

_HISTORY_LIMIT = 10  # what the SDKs ask for


class Sink(Protocol):
    def __call__(
        self, metric: str, start: float, seconds: float, lag: float | None, failure: Failure | None
    ) -> None:
        """Take one sample. `lag` is the part of it by which the generator started late."""


class Visitor:
    """Makes one scenario's visits, and counts the threads that they create."""

    def __init__(self, api: Api, scenario: str, lane: str, sink: Sink, lead: float = 0) -> None:
        self.api, self.scenario, self.lane, self.sink, self.lead = api, scenario, lane, sink, lead
        self.made = 0
        self._kinds = [v for v in SCENARIOS[scenario].visits if v not in api.site.not_offered]

    def visit(self, number: int, due: float | None = None) -> bool:
        """Make a visit at `due`, or now. Says whether it succeeded."""
        try:
            VISITS[self._kinds[number % len(self._kinds)]](Visit(self, number, due))
        except Failure:
            return False
        return True

    def new_thread(self) -> tuple[Caller, str]:
        number, self.made = self.made, self.made + 1
        return self.api.owner(self.lane, number), self.api.site.thread_id(self.lane, number)


class Visit:
    def __init__(self, visitor: Visitor, number: int, due: float | None) -> None:
        self.visitor, self.number, self.site = visitor, number, visitor.api.site
        self._due = due
        self._start = perf_counter() if due is None else due
        self._lag: float | None = None
        self._begun = False

    def begin(self, early: float = 0) -> float:
        """Wait for the intended start, and give the time from which latency counts."""
        if self._due is None:
            return perf_counter()
        due = self._due - early
        # Lateness that comes from waiting on an earlier answer is the server's.
        free = max(due, perf_counter()) if self._begun else due
        sleep_until(due)
        self._lag, self._begun = perf_counter() - free, True
        return due

    def record(self, **samples: float) -> None:
        """The first call after `begin` holds the latencies that count from it."""
        for metric, seconds in samples.items():
            self.visitor.sink(metric, self._start, seconds, self._lag, None)
        self._lag = None

    @contextmanager
    def failing(self, *metrics: str) -> Iterator[None]:
        """A failure inside counts against each metric that it deprives of a sample."""
        try:
            yield
        except Failure as failure:
            for metric in metrics:
                self.visitor.sink(metric, self._start, perf_counter() - self._start, None, failure)
            raise


def create(visit: Visit) -> None:
    user, thread = visit.visitor.new_thread()
    with visit.failing("create"):
        began = visit.begin()
        visit.record(create=user.create(thread) - began)


def first_token(visit: Visit) -> None:
    user, thread = visit.visitor.new_thread()
    _converse(visit, user, thread, visit.begin(early=visit.visitor.lead))


def guest(visit: Visit) -> None:
    with visit.failing("guest_token", "create", *FIRST_TURN):
        began = visit.begin(early=visit.visitor.lead)
        user, ended = visit.visitor.api.stranger.become_guest()
        visit.record(guest_token=ended - began)
    # Not counted for removal: only this guest could delete it, and the server must expire it.
    thread = visit.site.thread_id(f"{visit.visitor.lane}/guest", visit.number)
    _converse(visit, user, thread, perf_counter())


def _converse(visit: Visit, user: Caller, thread: str, began: float) -> None:
    """The thread is created ahead of the first turn, which keeps an intended start of its own.

    If the turn simply followed the create, a frozen server would hold visits in their creates,
    and the freeze would be missing from the first token's percentiles.
    """
    tag = f"v{thread[:8]}t"
    with visit.failing("create", *FIRST_TURN):
        creating = user.create(thread) - began
        visit.record(create=creating)

    with visit.failing(*FIRST_TURN):
        began = visit.begin()
        turn = user.turn(thread, f"{tag}0")
    waited = turn.token_times[0] - began
    visible = {} if turn.first_text is None else {"first_text": turn.first_text - began}
    visit.record(first_token=waited, create_plus_first_token=creating + waited, **visible)
    for earlier, later in pairwise(turn.token_times):
        visit.record(inter_token=later - earlier)

    if "history" not in visit.site.not_offered:
        with visit.failing("end_to_history"):
            visit.record(end_to_history=user.await_history(thread, f"{tag}0") - turn.ended)

    for number in range(1, visit.site.workload.turns):
        with visit.failing("later_first_token"):
            began = perf_counter()
            turn = user.turn(thread, f"{tag}{number}")
            visit.record(later_first_token=turn.token_times[0] - began)


def _search(metric: str, ask: Callable[[Visit, Caller], float]) -> Callable[[Visit], None]:
    def search(visit: Visit) -> None:
        metrics = (metric, "search") if visit.visitor.scenario == "search" else (metric,)
        with visit.failing(*metrics):
            began = visit.begin()
            ended = ask(visit, visit.visitor.api.users[0])
        visit.record(**dict.fromkeys(metrics, ended - began))

    return search


def _rare(visit: Visit, user: Caller) -> float:
    found, ended = user.search(dataset.rare_filter(visit.site), dataset.PAGE)
    wanted = {visit.site.thread_id("threads", n) for n in dataset.rare_numbers(visit.site)}
    require(set(found) == wanted, f"the {len(wanted)} threads that match", f"{len(found)} threads")
    return ended


def _page(user: Caller, metadata: dict[str, str], offset: int = 0) -> tuple[list[str], float]:
    found, ended = user.search(metadata, dataset.PAGE, offset)
    require(len(found) == dataset.PAGE, f"a page of {dataset.PAGE} threads", len(found))
    return found, ended


def _broad(visit: Visit, user: Caller) -> float:
    return _page(user, dataset.broad_filter(visit.site))[1]


def _unfiltered(visit: Visit, user: Caller) -> float:
    return _page(user, {})[1]


def _deep(visit: Visit, user: Caller) -> float:
    found, ended = _page(user, dataset.broad_filter(visit.site), dataset.deep_offset(visit.site))
    require(set(found) != set(visit.site.first_page), "a later page", "the first page")
    return ended


def _count(visit: Visit, user: Caller) -> float:
    count, ended = user.count(dataset.broad_filter(visit.site))
    half = (visit.site.workload.threads + 1) // 2
    require(count == half, f"a count of {half}", count)
    return ended


def history(visit: Visit) -> None:
    number = visit.number % CONVERSATIONS
    user = visit.visitor.api.owner("conversations", number)
    thread = visit.site.thread_id("conversations", number)
    with visit.failing("history"):
        began = visit.begin()
        tag = dataset.last_turn_tag(visit.site, number)
        current, ended = user.history(thread, tag, _HISTORY_LIMIT)
        require(current, "the last answer in the newest state", "a history without it")
        visit.record(history=ended - began)


VISITS: dict[str, Callable[[Visit], None]] = {
    "create": create,
    "first-token": first_token,
    "guests": guest,
    "history": history,
    "search-rare": _search("search_rare", _rare),
    "search-broad": _search("search_broad", _broad),
    "search-none": _search("search_none", _unfiltered),
    "search-count": _search("search_count", _count),
    "search-deep": _search("search_deep", _deep),
}
