"""The tables that the terminal, Markdown and HTML all show, as plain text with a tone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from threadproof.reports import wording
from threadproof.reports.results import (
    Check,
    Comparison,
    Measurement,
    Outcome,
    Ratio,
    Results,
    Verdict,
)
from threadproof.reports.statistics import samples_needed
from threadproof.reports.verdict import decide
from threadproof.reports.wording import figure

TONES = {
    **dict.fromkeys(("pass", "met", "steady"), "good"),
    **dict.fromkeys(("fail", "error", "missed", "regression"), "bad"),
    **dict.fromkeys(("known-fail", "inconclusive", "rising"), "warn"),
    **dict.fromkeys(("unsupported", "not-observable", "undecided"), "quiet"),
}


@dataclass(frozen=True)
class Cell:
    text: str
    tone: str = ""  # good, bad, warn or quiet
    is_outcome: bool = False


Rows = list[list[str | Cell]]


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[Cell]]
    labels: int  # how many columns are words; the figures after them align right


def verdict_of(results: Results) -> Verdict:
    return results.verdict or decide(results)


def failures(results: Results) -> list[Check]:
    """What fails the run comes first."""
    failed = [c for c in results.checks if c.outcome in ("fail", "error", "known-fail")]
    return sorted(failed, key=lambda c: (not results.fails_on(c), c.outcome == "known-fail"))


def check_label(results: Results, check: Check) -> Cell:
    if check.unexpected_pass:
        return Cell("unexpected pass", "bad" if results.fails_on(check) else "warn", True)
    if check.outcome == "fail" and not results.fails_on(check):
        return Cell("fail", "warn", True)
    return _outcome(check.outcome)


def summary(results: Results) -> list[Table]:
    tables = [clause_counts(results)]
    for comparison in results.comparisons:
        telling = [r for r in comparison.ratios if r.required or r.outcome == "regression"]
        tables += [ratios(comparison, telling), round_trips(comparison)]
    tables += [budgets(results), capacities(results), measurements(results), drifts(results)]
    return [table for table in (*tables, benchmarks(results)) if table.rows]


def _outcome(word: str) -> Cell:
    return Cell(word, TONES[word], is_outcome=True)


def _table(title: str, headers: list[str], rows: Rows, labels: int) -> Table:
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    if headers[0] == "Target" and len({row[0] for row in cells}) == 1:
        title = f"{title}: {cells[0][0].text}".removesuffix(": ")
        return Table(title, headers[1:], [row[1:] for row in cells], labels - 1)
    return Table(title, headers, cells, labels)


def clause_counts(results: Results) -> Table:
    counts = Counter((check.target, check.outcome) for check in results.checks)
    outcomes = get_args(Outcome)
    rows: Rows = [
        [
            target,
            *(
                Cell(str(counts[target, o]), TONES[o] if counts[target, o] else "quiet")
                for o in outcomes
            ),
        ]
        for target in dict.fromkeys(target for target, _ in counts)
    ]
    return _table("Clauses", ["Target", *outcomes], rows, 1)


def measurements(results: Results) -> Table:
    rows: Rows = [
        [
            m.target,
            wording.metric_name(m),
            wording.offered(m),
            f"{m.count:,}",
            Cell(f"{m.errors:,}", "bad" if m.errors else "quiet"),
            figure(m.per_second),
            _latency(m, m.p50_ms, 50),
            _latency(m, m.p90_ms, 90),
            _latency(m, m.p99_ms, 99),
        ]
        for m in _like_with_like(results.measurements)
    ]
    headers = ["Target", "Metric", "Load", "Samples", "Errors", "Per s", "p50", "p90", "p99"]
    return _table("Latency in ms", headers, rows, 2)


def _like_with_like(measured: list[Measurement]) -> list[Measurement]:
    order = list(dict.fromkeys((m.scenario, m.metric) for m in measured))
    return sorted(measured, key=lambda m: (order.index((m.scenario, m.metric)), m.rate or 0))


def _latency(measurement: Measurement, value: float | None, percentile: int) -> Cell:
    if value is not None:
        return Cell(figure(value))
    enough = measurement.count >= samples_needed(percentile)
    return Cell("failed", "bad") if enough else Cell("too few", "quiet")


def budgets(results: Results) -> Table:
    rows: Rows = [
        [
            budget.target,
            wording.budget_name(budget),
            _outcome(budget.outcome),
            wording.milliseconds(budget.observed_ms),
            wording.milliseconds(budget.limit_ms),
        ]
        for budget in results.budgets
    ]
    return _table("Budgets", ["Target", "Budget", "Outcome", "Measured", "Limit"], rows, 3)


def capacities(results: Results) -> Table:
    rows: Rows = [
        [
            capacity.target,
            capacity.scenario,
            capacity.limited_by,
            f"{'' if capacity.conclusive else 'at least '}{capacity.rate:g}/s"
            if capacity.rate
            else "none",
        ]
        for capacity in results.capacities
    ]
    return _table("Capacity", ["Target", "Scenario", "Limited by", "Highest rate"], rows, 3)


def drifts(results: Results) -> Table:
    rows: Rows = [
        [
            drift.target,
            f"{drift.scenario}: {drift.quantity}",
            _outcome("rising" if drift.rising else "steady"),
            *(f"{figure(value)} {drift.unit}" for value in (drift.early, drift.late)),
        ]
        for drift in results.drifts
    ]
    return _table("Drift", ["Target", "Quantity", "Trend", "First third", "Last third"], rows, 3)


def ratios(comparison: Comparison, chosen: Sequence[Ratio]) -> Table:
    rows: Rows = [
        [
            wording.ratio_name(ratio),
            _outcome(
                "undecided"
                if ratio.outcome == "inconclusive" and not ratio.required
                else ratio.outcome
            ),
            *(_side(ratio, value) for value in (ratio.base, ratio.candidate)),
            "n/a" if ratio.ratio is None else f"{ratio.ratio:.2f}",
            wording.interval(ratio),
        ]
        for ratio in chosen
    ]
    headers = ["Statistic", "Outcome", "Base", "Candidate", "Ratio", "Interval"]
    return _table(f"{comparison.candidate} against {comparison.base}", headers, rows, 2)


def _side(ratio: Ratio, value: float | None) -> str:
    if value is not None and ratio.statistic == "per_second":
        return f"{figure(value)}/s"
    return wording.milliseconds(value)


def round_trips(comparison: Comparison) -> Table:
    rows: Rows = [
        [t.operation, t.store, _outcome(t.outcome), f"{t.base:g}", f"{t.candidate:g}"]
        for t in comparison.round_trips
    ]
    headers = ["Operation", "Database", "Outcome", "Base", "Candidate"]
    return _table("Database round trips for each operation", headers, rows, 3)


def benchmarks(results: Results) -> Table:
    rows: Rows = [
        [b.source, b.group, b.name, figure(b.median_us), figure(b.iqr_us), f"{b.rounds:,}"]
        for b in sorted(results.benchmarks, key=lambda b: (b.group, b.name))
    ]
    headers = ["Target", "Group", "Benchmark", "Median", "IQR", "Rounds"]
    return _table("Microbenchmarks in µs", headers, rows, 3)
