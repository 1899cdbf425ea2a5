"""How figures read, the same in every format."""

from threadproof.reports.results import BudgetResult, Drift, Load, Measurement, Ratio

HEADLINES = {
    "pass": "Passed",
    "fail": "Failed",
    "inconclusive": "Inconclusive",
    "error": "Could not run",
}


def figure(value: float) -> str:
    """Three significant digits or so, with no exponent."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def milliseconds(value: float | None) -> str:
    return "n/a" if value is None else f"{figure(value)} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def offered(load: Load | Measurement) -> str:
    if load.rate is not None:
        return f"{load.rate:g}/s"
    return counted(load.clients, "client") if load.clients else "an unknown rate"


def metric_name(record: Measurement | Ratio | BudgetResult) -> str:
    """`first-token`, or `first-token: later turn` for another metric of that scenario."""
    metric = record.metric.replace("_", " ")
    if metric == record.scenario.replace("-", " "):
        return record.scenario
    return f"{record.scenario}: {metric}"


def ratio_name(ratio: Ratio) -> str:
    statistic = "throughput" if ratio.statistic == "per_second" else ratio.statistic
    return f"{metric_name(ratio)} {statistic}"


def budget_name(budget: BudgetResult) -> str:
    at = f" at {budget.rate:g}/s" if budget.rate else ""
    return f"{metric_name(budget)} p{budget.percentile}{at}"


def interval(ratio: Ratio) -> str:
    if ratio.low is None or ratio.high is None:
        return "too few pairs"
    return f"{ratio.low:.2f} to {ratio.high:.2f}"


def movement(drift: Drift) -> str:
    return f"from {figure(drift.early)} to {figure(drift.late)} {drift.unit}"
