"""report.html: one file, with no script and nothing loaded from elsewhere."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from jinja2 import Environment, PackageLoader, StrictUndefined

from threadproof.reports import wording
from threadproof.reports.formats import tables
from threadproof.reports.results import Check, Comparison, Dialect, Ratio, Results

_MAX_EXCHANGES = 30  # of one failure; results.json has them all


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    value: str
    label: str
    tone: str = ""


@dataclass(frozen=True)
class Bar:
    """A ratio's interval on a logarithmic scale, in percent of the width."""

    low: float
    middle: float
    high: float
    limit: float


def render(results: Results) -> str:
    templates = Environment(
        loader=PackageLoader("threadproof.reports.formats"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # matplotlib is slow to import, and a report of checks alone has no chart.
    charts = import_module("threadproof.reports.formats.charts") if results.measurements else None
    return templates.get_template("report.html").render(
        results=results,
        verdict=tables.verdict_of(results),
        tiles=list(_tiles(results))[:6],
        failures=tables.failures(results),
        matrix=_matrix(results),
        checked=list(dict.fromkeys(check.target for check in results.checks)),
        dialects=_dialects(results),
        speakers=list(dict.fromkeys(dialect.target for dialect in results.dialects)),
        max_exchanges=_MAX_EXCHANGES,
        bars=_bars,
        charts=charts,
        tables=tables,
        wording=wording,
    )


def _tiles(results: Results) -> Iterator[Tile]:
    for comparison in results.comparisons:
        for ratio in comparison.ratios:
            if ratio.required and ratio.ratio is not None:
                label = f"{wording.ratio_name(ratio)}, {wording.interval(ratio)}"
                times = f"{ratio.ratio:.2f}\N{MULTIPLICATION SIGN}"
                yield Tile(times, label, tables.TONES[ratio.outcome])
    for target in dict.fromkeys(check.target for check in results.checks):
        checks = [check for check in results.checks if check.target == target]
        passed = sum(check.outcome == "pass" for check in checks)
        label = f"clauses passed on {target}" if len(results.targets) > 1 else "clauses passed"
        tone = "bad" if any(map(results.fails_on, checks)) else ""
        yield Tile(f"{passed} of {len(checks)}", label, tone)
    for capacity in results.capacities:
        if capacity.rate:
            yield Tile(f"{capacity.rate:g}/s", f"{capacity.scenario} capacity")
    if budgets := results.budgets:
        met = sum(budget.outcome == "met" for budget in budgets)
        yield Tile(f"{met} of {len(budgets)}", "budgets met", "" if met == len(budgets) else "bad")
    if len(results.targets) <= 1:
        main = {(load.scenario, load.main_metric) for load in results.loads}
        for m in results.measurements:
            if (m.scenario, m.metric) in main and m.purpose != "capacity":
                at = f"at {wording.offered(m)}"
                yield Tile(wording.milliseconds(m.p50_ms), f"{wording.metric_name(m)} p50 {at}")
                if m.errors:
                    yield Tile(f"{m.errors:,}", f"{m.scenario} requests failed", "bad")
                elif m.p99_ms is not None:
                    yield Tile(wording.milliseconds(m.p99_ms), f"{wording.metric_name(m)} p99 {at}")


def _matrix(results: Results) -> dict[str, dict[str, list[Check]]]:
    """Checks by profile and clause."""
    matrix: dict[str, dict[str, list[Check]]] = defaultdict(lambda: defaultdict(list))
    for check in results.checks:
        matrix[check.profile][check.clause].append(check)
    return {profile: dict(sorted(clauses.items())) for profile, clauses in matrix.items()}


def _dialects(results: Results) -> dict[str, list[Dialect]]:
    answers = defaultdict(list)
    for dialect in results.dialects:
        answers[dialect.id].append(dialect)
    return answers


def _bars(comparison: Comparison, ratios: Sequence[Ratio]) -> list[Bar | None]:
    limit = math.log1p(comparison.margin)
    ends = [abs(math.log(end)) for ratio in ratios for end in (ratio.low, ratio.high) if end]
    reach = 1.08 * max([2 * limit, 0.01, *ends])

    def place(log: float) -> float:
        return round(50 + 50 * log / reach, 1)

    return [
        Bar(
            low=place(math.log(ratio.low)),
            middle=place(math.log(ratio.ratio)),
            high=place(math.log(ratio.high)),
            limit=place(-limit if ratio.statistic == "per_second" else limit),
        )
        if ratio.low and ratio.ratio and ratio.high
        else None
        for ratio in ratios
    ]
