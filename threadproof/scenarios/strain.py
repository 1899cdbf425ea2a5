"""What the generator saw of itself, and whether that spoils its figures."""

import math
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from threadproof.reports.results import Budget

_STEPS = 100  # buckets for each factor of e, so about 1% wide
_BUSY = 0.9  # of one core
_STALLED = 0.05  # of the time
# percentile: (samples needed, milliseconds and share of the figure that lateness may add)
_TOLERATED = {50: (1, 2.0, 0.1), 99: (100, 25.0, 0.25)}


class Histogram(BaseModel):
    """Durations in constant memory."""

    counts: dict[int, int] = {}

    def add(self, seconds: float) -> None:
        bucket = round(math.log(max(seconds * 1000, 0.001)) * _STEPS)
        self.counts[bucket] = self.counts.get(bucket, 0) + 1

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def percentile_ms(self, percentile: float) -> float:
        remaining = self.total * percentile / 100
        for bucket in sorted(self.counts):
            remaining -= self.counts[bucket]
            if remaining <= 0:
                return math.exp(bucket / _STEPS)
        return 0


class Strain(BaseModel):
    """One generator process during one block."""

    seconds: float = 0
    cpu_seconds: float = 0
    stalled_seconds: float = 0  # in stretches when its event loop did not turn
    memory_mb: float = 0
    visits: int = 0
    skipped: int = 0  # arrivals that met one of the generator's own limits
    most_open: int = 0
    lag: Histogram = Histogram()
    # By metric: latency as reported, and as it would be had every request left on time.
    reported: dict[str, Histogram] = {}
    punctual: dict[str, Histogram] = {}

    def add(self, metric: str, seconds: float, lag: float) -> None:
        if metric not in self.reported:
            self.reported[metric], self.punctual[metric] = Histogram(), Histogram()
        self.lag.add(lag)
        self.reported[metric].add(seconds)
        self.punctual[metric].add(seconds - lag)

    @property
    def cpu_share(self) -> float:
        return self.cpu_seconds / self.seconds if self.seconds else 0

    def doubts(self, metric: str, budgets: Iterable[Budget]) -> Iterator[str]:
        if self.cpu_share > _BUSY:
            yield f"the load generator used {self.cpu_share:.0%} of a core; add --workers"
        if self.stalled_seconds > _STALLED * self.seconds:
            yield f"the load generator stood still for {self.stalled_seconds:.2f} s"
        if self.skipped:
            yield f"the load generator gave up {self.skipped} arrivals, with {self.most_open} open"
        for name in self.reported:
            # Lateness matters only where it moves a figure that someone will read.
            limits = [
                limit
                for budget in budgets
                if (budget.metric or metric) == name
                for limit in budget.limits.items()
            ]
            yield from self._lateness(name, limits, is_main=name == metric)

    def _lateness(
        self, metric: str, limits: Sequence[tuple[int, float]], *, is_main: bool
    ) -> Iterator[str]:
        reported, punctual = self.reported[metric], self.punctual[metric]
        for percentile in sorted({*_TOLERATED, *dict(limits)}):
            shown, true = reported.percentile_ms(percentile), punctual.percentile_ms(percentile)
            needed, milliseconds, share = _TOLERATED.get(percentile, (math.inf, 0, 0))
            large = reported.total >= needed and shown - true > max(milliseconds, share * shown)
            decisive = any(at == percentile and true <= limit < shown for at, limit in limits)
            if (large and is_main) or decisive:
                yield (
                    f"the load generator ran late, which added {shown - true:.1f} ms "
                    f"to p{percentile} of {metric}"
                )
                return


def summary(strains: Sequence[Strain]) -> dict[str, float]:
    """The worst of each quantity over the workers, and the cost of a visit."""
    if not strains:
        return {}
    visits = sum(strain.visits for strain in strains)
    figures = {
        "workers": len(strains),
        "cpu_share": max(strain.cpu_share for strain in strains),
        "cpu_us_per_visit": 1e6 * sum(strain.cpu_seconds for strain in strains) / max(visits, 1),
        "lag_p50_ms": max(strain.lag.percentile_ms(50) for strain in strains),
        "lag_p99_ms": max(strain.lag.percentile_ms(99) for strain in strains),
        "most_open": sum(strain.most_open for strain in strains),
        "memory_mb": max(strain.memory_mb for strain in strains),
    }
    return {name: round(value, 3) for name, value in figures.items()}
