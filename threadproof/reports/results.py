"""The contents of results.json. Every report is rendered from these records alone.

Each record names its `target`, so that one file can cover several servers or storages.
"""

from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, model_validator

FORMAT = 1

Outcome = Literal["pass", "fail", "known-fail", "unsupported", "not-observable", "error"]
Level = Literal["MUST", "SHOULD"]
Status = Literal["pass", "fail", "error", "inconclusive"]
Judgement = Literal["pass", "regression", "inconclusive"]


class Subject(BaseModel):
    """A server that was checked or measured."""

    name: str
    url: str = ""
    details: dict[str, str] = {}  # such as its databases, and how they were obtained


class Exchange(BaseModel):
    """One HTTP request and its answer, with the bodies cut to a readable length."""

    method: str
    url: str
    user: str = ""
    started_ms: float = 0  # since the check began
    elapsed_ms: float | None = None
    request_body: str = ""
    status: int | None = None  # None: no answer came
    response_body: str = ""
    curl: str = ""


class Check(BaseModel):
    clause: str
    outcome: Outcome
    target: str = ""
    rule: str = ""
    level: Level = "MUST"
    profile: str = "core"
    message: str = ""  # what went wrong, or why it is unsupported or not observable
    expected: str = ""
    received: str = ""
    exchanges: list[Exchange] = []
    seconds: float = 0
    unexpected_pass: bool = False  # a listed known failure passed; the outcome is then `fail`

    @property
    def problem(self) -> str:
        """What the message adds to `expected`."""
        return self.message.removeprefix(f"Expected {self.expected}.").strip()

    @property
    def blocks(self) -> bool:
        """Whether this check alone fails the run."""
        return self.unexpected_pass or (self.outcome == "fail" and self.level == "MUST")


class Dialect(BaseModel):
    """A point on which correct servers differ, and what this one does."""

    id: str
    question: str = ""
    answer: str
    target: str = ""


class Load(BaseModel):
    """One stretch of load at one rate, or with one number of closed-loop clients."""

    scenario: str
    metric: str = ""  # the main one, if it is not named after the scenario
    target: str = ""
    # `capacity` steps overload the server on purpose, so their errors fail nothing.
    # `block`s are the halves of a comparison's pairs.
    purpose: Literal["load", "soak", "capacity", "block"] = "load"
    rate: float | None = None
    clients: int | None = None
    seconds: float  # the measured time, without warm-up
    samples: list[str] = []  # raw sample files, relative to the run's folder
    doubts: list[str] = []  # why the figures can't be trusted: lag, a lost worker, an early end
    error_examples: dict[str, str] = {}  # one answer for each kind of error
    generator: dict[str, float] = {}  # what the load generator saw of itself
    server_memory: list[tuple[float, float]] = []  # (second, megabytes), where it can be seen

    @property
    def main_metric(self) -> str:
        return self.metric or self.scenario.replace("-", "_")


class Window(BaseModel):
    """A slice of a load's time."""

    second: float
    count: int
    errors: int
    p50_ms: float | None
    p99_ms: float | None
    max_ms: float | None


class Measurement(BaseModel):
    """A percentile is None when there are too few samples, or when it falls on a failure."""

    scenario: str
    metric: str
    target: str = ""
    purpose: str = "load"
    rate: float | None = None
    clients: int | None = None
    seconds: float = 0
    count: int = 0  # failures included
    errors: int = 0
    error_kinds: dict[str, int] = {}
    per_second: float = 0  # successes only
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    max_ms: float | None = None
    distribution: list[tuple[float, float]] = []  # (percentile, milliseconds)
    timeline: list[Window] = []


class Budget(BaseModel):
    """Limits that a scenario must stay within, as written in a target file."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    scenario: str
    metric: str | None = None  # None: the scenario's main metric
    rate: PositiveFloat | None = None  # None: at whatever rate is run
    p50_ms: PositiveFloat | None = None
    p90_ms: PositiveFloat | None = None
    p95_ms: PositiveFloat | None = None
    p99_ms: PositiveFloat | None = None

    @property
    def limits(self) -> dict[int, float]:
        given = {50: self.p50_ms, 90: self.p90_ms, 95: self.p95_ms, 99: self.p99_ms}
        return {percentile: limit for percentile, limit in given.items() if limit is not None}

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.limits:
            raise ValueError("a budget needs one of p50_ms, p90_ms, p95_ms and p99_ms")
        return self


class BudgetResult(BaseModel):
    target: str = ""
    scenario: str
    metric: str
    rate: float | None = None
    percentile: int
    limit_ms: float
    observed_ms: float | None = None
    outcome: Literal["met", "missed", "inconclusive"]
    reason: str


class Capacity(BaseModel):
    """The result of a search for the highest rate that meets the budgets."""

    target: str = ""
    scenario: str
    rate: float | None  # None: not even the lowest rate met them
    limited_by: str  # what went wrong at the next rate up
    conclusive: bool = True  # False: the search stopped before the server did


class Drift(BaseModel):
    """How a quantity moved from the first third of a soak to the last."""

    target: str = ""
    scenario: str
    quantity: str
    unit: str
    early: float
    late: float
    rising: bool


class Ratio(BaseModel):
    """Candidate over base: the median over pairs of blocks, with its exact interval."""

    scenario: str
    metric: str
    statistic: str  # p50, p90, p99 or per_second
    required: bool = True  # False: it can show a regression, but a pass does not wait for it
    base: float | None = None
    candidate: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    confidence: float = 0
    pairs: list[float] = []  # each pair's own ratio, in the order measured
    outcome: Judgement = "inconclusive"


class RoundTrips(BaseModel):
    """Database round trips for one operation."""

    operation: str
    store: str
    base: float
    candidate: float
    outcome: Judgement


class Comparison(BaseModel):
    base: str
    candidate: str
    margin: float
    ratios: list[Ratio] = []
    round_trips: list[RoundTrips] = []
    newly_failing: list[str] = []  # clauses
    doubts: list[str] = []


class Benchmark(BaseModel):
    """One of pytest-benchmark's microbenchmarks."""

    name: str
    group: str = ""
    source: str = ""
    median_us: float
    iqr_us: float
    rounds: int


class Environment(BaseModel):
    machine: dict[str, str] = {}
    versions: dict[str, str] = {}


class Run(BaseModel):
    """How a command was run. A merged report has one of these for each saved run."""

    command: str = ""
    name: str = ""
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0
    seed: int | None = None
    settings: dict[str, JsonValue] = {}
    environment: Environment = Environment()


class Verdict(BaseModel):
    status: Status
    exit_code: int
    reason: str
    further_reasons: list[str] = []
    notes: list[str] = []  # worth knowing, but no part of the verdict


class Results(BaseModel):
    format: int = FORMAT
    verdict: Verdict | None = None
    run: Run = Field(default_factory=Run)
    sources: list[Run] = []
    unfinished: list[str] = []  # why a later part of the command could not run
    notices: list[str] = []  # such as why merged runs are not comparable
    targets: list[Subject] = []
    checks: list[Check] = []
    dialects: list[Dialect] = []
    loads: list[Load] = []
    measurements: list[Measurement] = []
    budgets: list[BudgetResult] = []
    capacities: list[Capacity] = []
    drifts: list[Drift] = []
    comparisons: list[Comparison] = []
    benchmarks: list[Benchmark] = []

    def fails_on(self, check: Check) -> bool:
        """A comparison is failed only by what changed in the candidate."""
        for comparison in self.comparisons:
            if check.target in (comparison.base, comparison.candidate):
                is_new = check.clause in comparison.newly_failing or check.unexpected_pass
                return is_new and check.target == comparison.candidate
        return check.blocks
