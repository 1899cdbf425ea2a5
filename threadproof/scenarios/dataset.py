"""The data that scenarios read: put on the server through its API, and removed again."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from urllib.parse import quote

import gevent
from gevent.pool import Group

from threadproof.errors import TargetError
from threadproof.scenarios.api import Api, Caller, require
from threadproof.scenarios.http import Failure
from threadproof.scenarios.plan import CONVERSATIONS, MARK, Data, Site

PAGE = 20
RARE_MATCHES = 10
_DEEPEST_OFFSET = 10_000
_AT_ONCE = 16
_NO_SUCH_ROUTE = (404, 405, 501)
_REFUSED = (400, 413, 422)
_FAILURES_IN_A_ROW = 16  # after which removal gives the server up


def rare_filter(site: Site) -> dict[str, str]:
    return {"threadproof_rare": site.tag}


def broad_filter(site: Site) -> dict[str, str]:
    return {"threadproof_half": f"{site.tag}-0"}


def rare_numbers(site: Site) -> range:
    """Spread from oldest to newest, so that a scan in either order can't stop early."""
    step = site.workload.threads // RARE_MATCHES
    return range(step // 2, step * RARE_MATCHES, step)


def deep_offset(site: Site) -> int:
    return min(site.workload.threads // 4, _DEEPEST_OFFSET)


def last_turn_tag(site: Site, conversation: int) -> str:
    return f"c{conversation}t{site.workload.history_turns - 1}"


def _in_parallel[T](work: Callable[[T], None], items: Iterable[T]) -> None:
    """Raises the first failure, once the requests in flight have been answered."""
    waiting, group = iter(items), Group()
    failures: list[Exception] = []

    def keep_working() -> None:
        try:
            while not failures and (item := next(waiting, None)) is not None:
                work(item)
        except Exception as failure:
            failures.append(failure)

    try:
        for _ in range(_AT_ONCE):
            group.spawn(keep_working)
        group.join()
    finally:
        group.kill()
    if failures:
        raise failures[0]


class Dataset:
    def __init__(self, api: Api) -> None:
        self.made: dict[str, int] = {}  # threads in each lane, counted before they are asked for
        self.done = 0  # steps of the work in hand, for a progress bar
        self._api, self._site = api, api.site

    def seed(self, data: Data) -> None:
        try:
            if data == "threads":
                _in_parallel(self._seed_thread, range(self._site.workload.threads))
                self._try_searches()
            elif data == "conversations":
                _in_parallel(self._seed_conversation, range(CONVERSATIONS))
            else:
                self._try_conversation()
        except Failure as failure:
            raise TargetError(f"Seeding {data} failed: {failure}") from None

    def _seed_thread(self, number: int) -> None:
        site = self._site
        metadata = {"threadproof_half": f"{site.tag}-{number % 2}", "title": f"Thread {number}"}
        if number in rare_numbers(site):
            metadata |= rare_filter(site)
        self.made["threads"] = number + 1
        self._api.users[0].create(site.thread_id("threads", number), metadata)
        self.done += 1

    def _seed_conversation(self, number: int) -> None:
        user = self._api.owner("conversations", number)
        thread = self._site.thread_id("conversations", number)
        self.made["conversations"] = number + 1
        user.create(thread)
        for turn in range(self._site.workload.history_turns):
            user.turn(thread, f"c{number}t{turn}", seeding=True)
            self.done += 1
        user.await_history(thread, last_turn_tag(self._site, number))

    def _try_conversation(self) -> None:
        user, thread = self._api.owner("trial", 0), self._site.thread_id("trial", 0)
        self.made["trial"] = 1
        try:
            user.create(thread)
            user.turn(thread, "trial", seeding=True)
        except Failure as failure:
            # An ordinary graph need not have a model. Any other failure is left for the load.
            if failure.kind == "no-token" and not self._site.scripted:
                self._site.not_offered.append("first-token")
        self._note_refusal("history", lambda: user.history(thread, "trial", 1), _NO_SUCH_ROUTE)

    def _try_searches(self) -> None:
        """Learn which searches the server plainly refuses. Other faults are left for the load."""
        site, user, half = self._site, self._api.users[0], broad_filter(self._site)
        with suppress(Failure):
            site.first_page = user.search(half, PAGE)[0]
        self._note_refusal("search-count", lambda: user.count(half), _NO_SUCH_ROUTE)
        offset = deep_offset(site)
        self._note_refusal("search-deep", lambda: user.search(half, PAGE, offset), _REFUSED)

    def _note_refusal(
        self, visit: str, attempt: Callable[[], object], refusals: tuple[int, ...]
    ) -> None:
        try:
            attempt()
        except Failure as failure:
            if failure.status in refusals:
                self._site.not_offered.append(visit)

    def remove(self, made: Mapping[str, int]) -> None:
        """Delete every thread that was made. Raises a Failure if some may be left."""
        left: list[Failure] = []
        in_a_row = 0

        def remove_one(numbered: tuple[str, int]) -> None:
            nonlocal in_a_row
            try:
                _delete(self._api.owner(*numbered), self._site.thread_id(*numbered))
                in_a_row = 0
            except Failure as failure:
                left[:], in_a_row = [failure], in_a_row + 1
                if in_a_row >= _FAILURES_IN_A_ROW:
                    raise
            self.done += 1

        _in_parallel(remove_one, ((lane, n) for lane, count in made.items() for n in range(count)))
        for user in self._api.users:
            self._sweep(user)
        if left:
            raise left[0]

    def _sweep(self, user: Caller) -> None:
        """Find what was never counted, such as a lost worker's last threads."""
        previous: list[str] = []
        while True:
            try:
                # This refuses an answer with any thread that lacks our tag.
                found = user.search({MARK: self._site.tag}, limit=100)[0]
            except Failure:
                return
            if not found:
                return
            require(set(found) - set(previous), "deleted threads to be gone", "them in a search")
            _in_parallel(lambda thread: _delete(user, quote(thread, safe="")), found)
            previous = found


def _delete(user: Caller, thread: str) -> None:
    for pause in (0.2, 0.5, 1, 2, None):
        try:
            return user.delete(thread)
        except Failure as failure:
            if failure.status == 404:
                return None
            if failure.status not in (409, 429) or pause is None:  # a run may still be ending
                raise
            gevent.sleep(pause)
    return None
