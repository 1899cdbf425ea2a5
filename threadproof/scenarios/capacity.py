"""The search for the highest rate at which a scenario meets its budgets."""

from collections.abc import Callable
from typing import NamedTuple

from threadproof.reports import wording
from threadproof.reports.recording import Recording
from threadproof.reports.results import Capacity
from threadproof.scenarios.agenda import Item
from threadproof.scenarios.runner import Interrupted, LoadSession

_PRECISION = 1.1  # the search ends when a rate that fails is this close to one that holds
_LOWEST_RATE = 1.0


class Step(NamedTuple):
    held: bool | None  # None: it could not be judged
    reason: str = ""


def search(
    attempt: Callable[[float], Step], start: float, highest: float
) -> tuple[float | None, Step]:
    """Double or halve, then bisect. Gives the best rate that held, and what stopped the next."""
    good, bad, rate = 0.0, 0.0, min(start, highest)
    limit = Step(None, f"the search may not go above {highest:g}/s (--max-rate)")
    while True:
        step = attempt(rate)
        if not step.held:
            step = attempt(rate)  # one unlucky step would spoil all that follow
        if step.held:
            good = rate
        else:
            bad, limit = rate, step
        if good and bad:
            following = (good * bad) ** 0.5 if bad > good * _PRECISION else rate
        elif good:
            following = min(good * 2, highest)
        else:
            following = max(bad / 2, min(_LOWEST_RATE, start))
        if following == rate:
            return good or None, limit
        rate = following if following == highest else float(f"{following:.3g}")


def find_capacity(
    session: LoadSession, run: Recording, item: Item, highest: float, seconds: float, warmup: float
) -> None:
    scenario, budgets = item.scenario, item.budgets
    assert item.rate
    rates_held: list[float] = []

    def attempt(rate: float) -> Step:
        length = max(seconds, item.seconds_needed(rate))
        load = session.run(scenario, rate=rate, seconds=length, warmup=warmup, purpose="capacity")
        measurements, judged = run.add_load(load, budgets)
        if failed := [m for m in measurements if m.errors]:
            return Step(False, f"{failed[0].errors:,} requests failed at {rate:g}/s")
        for outcome, held in (("missed", False), ("inconclusive", None)):
            for budget in judged:
                if budget.outcome == outcome:
                    name = wording.budget_name(budget.model_copy(update={"rate": rate}))
                    return Step(held, f"{name}: {budget.reason}")
        rates_held.append(rate)
        return Step(True)

    def record(rate: float | None, limit: Step) -> None:
        run.results.capacities.append(
            Capacity(
                target=session.deployment.target.name,
                scenario=scenario,
                rate=rate,
                limited_by=limit.reason,
                conclusive=limit.held is not None,
            )
        )

    try:
        record(*search(attempt, item.rate, highest))
    except Interrupted:
        record(max(rates_held, default=None), Step(None, "it was interrupted"))
        raise
