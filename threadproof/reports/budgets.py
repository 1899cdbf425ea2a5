"""Whether a load met the target's budgets."""

from collections.abc import Iterable, Iterator
from typing import Literal

from threadproof.reports.results import Budget, BudgetResult, Load
from threadproof.reports.statistics import Series, percentiles, samples_needed
from threadproof.reports.wording import milliseconds

_Outcome = Literal["met", "missed", "inconclusive"]

_CHANCE = 0.01  # of calling a budget missed on too few samples when it is really met


def judge_budgets(
    budgets: Iterable[Budget], load: Load, series: dict[str, Series]
) -> Iterator[BudgetResult]:
    """One result for each limit of each budget that names this load's scenario."""
    named = [budget for budget in budgets if budget.scenario == load.scenario]
    if any(budget.rate == load.rate for budget in named if budget.rate):
        named = [budget for budget in named if budget.rate in (None, load.rate)]
    for budget in named:
        metric = budget.metric or load.main_metric
        for percentile, limit in budget.limits.items():
            samples = series.get(metric)
            observed = percentiles(samples.latencies, [percentile])[0] if samples else None
            if samples is None:
                outcome: _Outcome = "inconclusive"
                reason = f"it has no samples (measured: {', '.join(series) or 'nothing'})"
            else:
                outcome, reason = _judge(samples, percentile, limit, observed)
                outcome, reason = _under_this_load(outcome, reason, budget, load)
            yield BudgetResult(
                target=load.target,
                scenario=load.scenario,
                metric=metric,
                rate=budget.rate or load.rate,
                percentile=percentile,
                limit_ms=limit,
                observed_ms=observed,
                outcome=outcome,
                reason=reason,
            )


def _judge(
    samples: Series, percentile: int, limit: float, observed: float | None
) -> tuple[_Outcome, str]:
    if observed is not None:
        outcome: _Outcome = "met" if observed <= limit else "missed"
        return outcome, f"it was {milliseconds(observed)} against {milliseconds(limit)}"
    count, over = len(samples.latencies), int((samples.latencies > limit).sum())
    if count >= samples_needed(percentile) or _too_many(over, count, percentile):
        return "missed", f"{over} of {count} requests failed or took over {milliseconds(limit)}"
    return "inconclusive", f"it needs {samples_needed(percentile)} samples and has {count}"


def _too_many(over: int, count: int, percentile: int) -> bool:
    """Few samples can't show that a budget is met, but they can show that it is missed."""
    from scipy.special import bdtrc  # slow to import, and seldom needed

    return over > 0 and bool(bdtrc(over - 1, count, 1 - percentile / 100) < _CHANCE)


def _under_this_load(
    outcome: _Outcome, reason: str, budget: Budget, load: Load
) -> tuple[_Outcome, str]:
    if load.doubts:
        return "inconclusive", load.doubts[0]
    if budget.rate is None or load.purpose == "capacity":
        return outcome, reason
    # Met at a higher rate, or missed at a lower one, still answers the question.
    if load.rate is None:
        return "inconclusive", f"it is set for {budget.rate:g}/s, and the load was a closed loop"
    if (outcome == "met" and load.rate < budget.rate) or (
        outcome == "missed" and load.rate > budget.rate
    ):
        return "inconclusive", f"it is set for {budget.rate:g}/s, and the load was {load.rate:g}/s"
    return outcome, reason
