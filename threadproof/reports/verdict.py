"""The one place where results become a verdict, a reason and an exit code."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from threadproof.reports import wording
from threadproof.reports.results import Check, Comparison, Ratio, Results, Status, Verdict
from threadproof.reports.wording import counted

# Gravest first. A proven fault stands even if something else could not be judged.
EXIT_CODES: dict[Status, int] = {"fail": 1, "error": 2, "inconclusive": 3, "pass": 0}

Finding = tuple[Status, str]


def decide(results: Results) -> Verdict:
    findings = [*_clauses(results), *_capacity(results), *_requests(results), *_budgets(results)]
    for comparison in results.comparisons:
        where = f"{comparison.candidate}: " if len(results.comparisons) > 1 else ""
        findings += [(status, where + text) for status, text in _comparison(comparison)]
    findings += [("error", why) for why in results.unfinished]
    notes = list(_notes(results))
    doubts = list(_doubts(results))
    if results.run.command == "verify":  # its load is judged through budgets alone
        notes += doubts
    else:
        findings += [("inconclusive", doubt) for doubt in doubts]
    return from_findings(findings or [("error", "Nothing was checked or measured.")], notes)


def from_findings(findings: Iterable[Finding], notes: Iterable[str]) -> Verdict:
    ranked = sorted(dict.fromkeys(findings), key=lambda found: list(EXIT_CODES).index(found[0]))
    status, reason = ranked[0]
    return Verdict(
        status=status,
        exit_code=EXIT_CODES[status],
        reason=reason,
        further_reasons=[text for other, text in ranked[1:] if other != "pass" or status == "pass"],
        notes=list(dict.fromkeys(notes)),
    )


def _on(results: Results, *targets: str) -> str:
    """Where something happened, unless there is only one place it could."""
    return f" on {_some(targets)}" if len(results.targets) > 1 else ""


def _some(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - 3} more" if len(unique) > 3 else ""
    return ", ".join(unique[:3]) + more


def _listed(results: Results, checks: list[Check], noun: str, verb: str) -> str:
    count = counted(len({check.clause for check in checks}), noun)
    where = _on(results, *(check.target for check in checks))
    return f"{count} {verb}{where}: {_some(check.clause for check in checks)}."


def _clauses(results: Results) -> Iterator[Finding]:
    checks = results.checks
    if erred := [check for check in checks if check.outcome == "error"]:
        yield "error", _listed(results, erred, "clause", "could not be checked")
    blocking = [check for check in checks if results.fails_on(check)]
    if failed := [check for check in blocking if not check.unexpected_pass]:
        verb = "newly failed" if results.comparisons else "failed"
        yield "fail", _listed(results, failed, "MUST clause", verb)
    if mended := [check for check in blocking if check.unexpected_pass]:
        yield "fail", _listed(results, mended, "known failure", "passed and should be unlisted")
    if results.comparisons:
        return
    judged = [check for check in checks if check.outcome in ("pass", "fail", "known-fail")]
    if checks or results.run.command in ("check", "verify"):
        expected = [target.name for target in results.targets]
        unjudged = [name for name in expected if all(check.target != name for check in judged)]
        if not judged or (unjudged and len(expected) > 1):
            yield "error", f"No clause could be checked{_on(results, *unjudged)}."
        else:
            passed = counted(sum(check.outcome == "pass" for check in checks), "check")
            where = f" on {len(expected)} targets" if len(expected) > 1 else ""
            known = any(check.outcome == "known-fail" for check in checks)
            but = " but the known ones" if known else ""
            yield "pass", f"{passed} passed{where}, and no MUST clause failed{but}."


def _requests(results: Results) -> Iterator[Finding]:
    measured = [m for m in results.measurements if m.purpose != "capacity"]
    # One failed operation can be a sample of several metrics, so each load is told once.
    told = set()
    for m in sorted(measured, key=lambda m: -m.errors):
        load = (m.target, m.scenario, m.rate, m.clients)
        if m.errors and load not in told:
            told.add(load)
            kinds = _some(kind for kind, _ in Counter(m.error_kinds).most_common())
            yield (
                "fail",
                f"{m.errors:,} of {m.count:,} {m.scenario} requests failed at {wording.offered(m)}"
                f"{_on(results, m.target)}{f' ({kinds})' if kinds else ''}.",
            )
    if measured and not results.comparisons:
        loads = _some(f"{m.scenario} at {wording.offered(m)}" for m in measured)
        yield "pass", f"No request failed under load: {loads}."


def _budgets(results: Results) -> Iterator[Finding]:
    for budget in results.budgets:
        subject = f"The budget for {wording.budget_name(budget)}{_on(results, budget.target)}"
        if budget.outcome == "missed":
            yield "fail", f"{subject} was missed: {budget.reason}."
        elif budget.outcome == "inconclusive":
            yield "inconclusive", f"{subject} could not be judged: {budget.reason.rstrip('.')}."
    if results.budgets:
        yield "pass", f"{counted(len(results.budgets), 'budget')} met, and none missed."


def _capacity(results: Results) -> Iterator[Finding]:
    for capacity in results.capacities:
        subject = f"{capacity.scenario}{_on(results, capacity.target)}"
        limit = capacity.limited_by.rstrip(".")
        if capacity.rate is None:
            status: Status = "fail" if capacity.conclusive else "inconclusive"
            yield status, f"No rate of {subject} met the budgets: {limit}."
        elif capacity.conclusive:
            yield "pass", f"The capacity for {subject} is {capacity.rate:g}/s. Above that: {limit}."
        else:
            at_least = f"at least {capacity.rate:g}/s, where the search stopped"
            yield "inconclusive", f"The capacity for {subject} is {at_least}: {limit}."


def _comparison(comparison: Comparison) -> Iterator[Finding]:
    margin = f"{comparison.margin * 100:g}% margin"
    slower = [ratio for ratio in comparison.ratios if ratio.outcome == "regression"]
    if slower:
        first, *others = sorted(slower, key=lambda ratio: not ratio.required)
        yield "fail", f"The candidate is slower: {_against_base(first)}, past the {margin}."
        if others:
            yield "fail", f"Also past the margin: {_some(map(wording.ratio_name, others))}."
    for ratio in comparison.ratios:
        if ratio.outcome == "inconclusive" and ratio.required:
            yield "inconclusive", _undecided(ratio, margin)
    for trips in comparison.round_trips:
        if trips.outcome == "regression":
            yield (
                "fail",
                f"The candidate makes more round trips to the {trips.store} database for each "
                f"{trips.operation}: {trips.candidate:g} against {trips.base:g}.",
            )
    for doubt in comparison.doubts:
        yield "inconclusive", doubt
    passed = [ratio for ratio in comparison.ratios if ratio.required and ratio.outcome == "pass"]
    if passed:
        yield "pass", f"The candidate is no slower than the base, within the {margin}."
    for ratio in passed:
        yield "pass", f"{_against_base(ratio)}."


def _against_base(ratio: Ratio) -> str:
    times = f"{ratio.ratio:.2f} times the base's ({wording.interval(ratio)})"
    return f"{wording.ratio_name(ratio)} is {times}"


def _undecided(ratio: Ratio, margin: str) -> str:
    if ratio.low is None:
        pairs = counted(len(ratio.pairs), "usable pair")
        needed = math.ceil(math.log2(2 / (1 - ratio.confidence)))
        return f"{wording.ratio_name(ratio)} has {pairs} and needs {needed}: run more pairs."
    spans = f"{_against_base(ratio)}, which spans the {margin}"
    return f"Too noisy to tell: {spans}. It needs more pairs, or longer blocks."


def _doubts(results: Results) -> Iterator[str]:
    measured = {(m.target, m.scenario) for m in results.measurements}
    for load in results.loads:
        if load.purpose in ("load", "soak"):
            subject = f"The {load.scenario} load{_on(results, load.target)}"
            has_samples = (load.target, load.scenario) in measured
            problem = "can't be trusted" if has_samples else "gave no samples"
            for doubt in load.doubts:
                yield f"{subject} {problem}: {doubt[:1].lower()}{doubt[1:].rstrip('.')}."
            if not (has_samples or load.doubts):
                yield f"{subject} gave no samples."


def _notes(results: Results) -> Iterator[str]:
    allowed = [c for c in results.checks if c.outcome == "fail" and not results.fails_on(c)]
    if should := [check for check in allowed if not check.blocks]:
        yield _listed(results, should, "SHOULD clause", "failed")
    if old := [check for check in allowed if check.blocks and not check.unexpected_pass]:
        yield _listed(results, old, "clause", "failed with or without the change")
    if known := [check for check in results.checks if check.outcome == "known-fail"]:
        yield _listed(results, known, "known failure", "still failed")
    if unseen := [check for check in results.checks if check.outcome == "not-observable"]:
        yield _listed(results, unseen, "clause", "could not be observed")
    for drift in results.drifts:
        if drift.rising:
            soak = f"the {drift.scenario} soak{_on(results, drift.target)}"
            yield f"During {soak}, {drift.quantity} rose {wording.movement(drift)}."
