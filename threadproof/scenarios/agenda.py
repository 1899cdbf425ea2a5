"""Which loads to run on a target, given its budgets and what was asked for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from threadproof.errors import InputError
from threadproof.harness.target import Target
from threadproof.reports.results import Budget
from threadproof.reports.statistics import samples_needed
from threadproof.scenarios.plan import SCENARIOS, scenario_named

_USUAL = ("create", "first-token")
_REAL_MODEL_RATE = 1  # its turns cost money, and its provider limits their rate


class Item(NamedTuple):
    scenario: str
    rate: float | None  # None: a closed loop
    budgets: list[Budget]

    def seconds_needed(self, rate: float | None = None) -> int:
        """Long enough to have the samples that its budgets' percentiles need."""
        rate = rate or self.rate
        if not (rate and self.budgets):
            return 0
        highest = max(percentile for budget in self.budgets for percentile in budget.limits)
        return math.ceil(samples_needed(highest) * len(SCENARIOS[self.scenario].visits) / rate)


def agenda(
    target: Target,
    scenarios: Sequence[str] = (),
    rate: float | None = None,
    clients: int | None = None,
) -> list[Item]:
    """Unless told otherwise, each scenario with a budget runs at each of its budgets' rates."""
    for budget in target.budgets:
        _check(budget, target.name)
    items = []
    for name in dict.fromkeys(scenarios or [b.scenario for b in target.budgets] or _USUAL):
        scenario = scenario_named(name)
        usual_rate = (
            _REAL_MODEL_RATE if scenario.converses and not target.scripted else scenario.rate
        )
        if name == "guests" and "guests" not in target.profiles:
            raise InputError(f"The guests scenario needs the guests profile in {target.name}.")
        budgets = [budget for budget in target.budgets if budget.scenario == name]
        if rate or clients:
            items.append(Item(name, rate, budgets))
            continue
        for each in sorted({budget.rate for budget in budgets if budget.rate}) or [usual_rate]:
            items.append(Item(name, each, [b for b in budgets if b.rate in (each, None)]))
    return items


def _check(budget: Budget, target: str) -> None:
    """A mistyped budget would otherwise never be judged, or only after the whole load."""
    scenario = SCENARIOS.get(budget.scenario)
    if scenario is None:
        wrong, known = f"scenario {budget.scenario!r}", list(SCENARIOS)
    elif budget.metric not in (None, *scenario.metrics):
        wrong, known = f"metric {budget.metric!r}", scenario.metrics
    else:
        return
    raise InputError(f"A budget of {target} names the {wrong}; choose from {', '.join(known)}.")
