"""What the load generator is told. Both the command's process and the generator import this."""

import hashlib
import random
import uuid
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel

from threadproof.errors import InputError

MARK = "threadproof"  # a metadata key on every thread made here; its value is the site's tag
TURN_TAG = "tp-turn-tag"  # replaced in each request, so that no two turns have the same answer
KEY_VARIABLE = "THREADPROOF_WORKER_KEY"
CONVERSATIONS = 4  # seeded for `history`
SEARCHES = ("search-rare", "search-broad", "search-none", "search-count", "search-deep")

Data = Literal["threads", "conversations", "trial"]  # a trial turn shows what is offered

FIRST_TURN = ("first_token", "create_plus_first_token", "first_text", "inter_token")
_CONVERSATION = ["create", *FIRST_TURN, "end_to_history", "later_first_token"]
# Every other visit gives one metric, named after itself.
_METRICS = {"first-token": _CONVERSATION, "guests": ["guest_token", *_CONVERSATION]}


class Scenario(NamedTuple):
    metric: str  # the main one
    visits: tuple[str, ...]  # arrivals take these in turn
    needs: tuple[Data, ...] = ()
    rate: float = 50  # when none is asked for

    @property
    def converses(self) -> bool:
        return "first_token" in self.metrics

    @property
    def metrics(self) -> list[str]:
        given = (_METRICS.get(visit, [visit.replace("-", "_")]) for visit in self.visits)
        return list(dict.fromkeys([self.metric, *(name for names in given for name in names)]))


_MIX = (
    *("first-token", "search-none", "history", "create", "search-broad"),
    *("first-token", "search-none", "history", "first-token", "search-rare"),
)
SCENARIOS = {
    "create": Scenario("create", ("create",)),
    "first-token": Scenario("first_token", ("first-token",), ("trial",), rate=10),
    "search": Scenario("search", SEARCHES, ("threads",)),
    **{name: Scenario(name.replace("-", "_"), (name,), ("threads",)) for name in SEARCHES},
    "history": Scenario("history", ("history",), ("conversations",), rate=10),
    "guests": Scenario("first_token", ("guests",), rate=10),
    "mixed": Scenario("first_token", _MIX, ("threads", "conversations"), rate=20),
}


def scenario_named(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise InputError(f"There is no scenario {name!r}; choose from {', '.join(SCENARIOS)}.")
    return SCENARIOS[name]


class Workload(BaseModel, frozen=True, extra="forbid"):
    """The size of the data and of each conversation."""

    threads: int = 1000  # seeded for the search scenarios
    history_turns: int = 25  # in each conversation seeded for `history`
    turns: int = 2  # in each conversation of `first-token`
    tokens: int = 20  # this and the next two need a scripted model
    delay: float = 0
    pace: float = 0


class Site(BaseModel):
    """A server, and what is known of the data put on it."""

    url: str
    users: list[dict[str, str]]  # each user's headers
    tag: str
    timeout: float
    run_timeout: float
    run_body: str
    seed_body: str  # the same turn without its delays
    scripted: bool
    probe_graph: bool
    workload: Workload
    not_offered: list[str] = []  # visits for which the server has no route
    first_page: list[str] = []  # of the seeded threads; a deep page must differ from it

    def thread_id(self, lane: str, number: int) -> str:
        """As scattered as a random id, yet a count for each lane is enough to find them again."""
        digest = hashlib.blake2b(f"{self.tag}/{lane}/{number}".encode(), digest_size=16).digest()
        return str(uuid.UUID(bytes=digest, version=4))


class Block(BaseModel):
    """One stretch of load: open loop at `rate`, or closed loop with `clients`."""

    scenario: str
    lane: str
    rate: float | None = None
    clients: int | None = None
    seconds: float
    warmup: float
    seed: int = 0
    share: int = 0  # which of the workers this copy is for
    shares: int = 1

    @property
    def lead(self) -> float:
        """How long before its first turn a conversation's thread is created."""
        converses = SCENARIOS[self.scenario].converses
        return min(max(self.warmup, 0.1), 1) if self.rate and converses else 0

    def arrivals(self) -> Iterator[tuple[int, float]]:
        """This share's arrivals as (number, second). Warm-up comes before zero.

        Each falls at random within its own slot. So the count is exact however it is shared out,
        and arrivals can't lock on to a server's polling loop.
        """
        assert self.rate
        jitter = random.Random(f"{self.seed}/{self.share}")
        first, end = -int(self.rate * self.warmup), max(1, round(self.rate * self.seconds))
        for number in range(first + self.share, end, self.shares):
            yield number, (number + jitter.random()) / self.rate
