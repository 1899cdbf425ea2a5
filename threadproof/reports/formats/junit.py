"""junit.xml. It holds a failure or an error exactly when the exit code is not 0."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from threadproof.reports import wording
from threadproof.reports.formats.tables import verdict_of
from threadproof.reports.results import Check, Results

_TAGS = {
    **dict.fromkeys(("pass", "met"), ""),
    **dict.fromkeys(("fail", "missed", "regression"), "failure"),
    "error": "error",
}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _Case:
    suite: str
    group: str
    name: str
    outcome: str
    message: str = ""
    detail: str = ""
    seconds: float = 0


def render(results: Results) -> str:
    suites = defaultdict(list)
    for case in _cases(results):
        suites[case.suite].append(_element(case))
    root = ElementTree.Element("testsuites", name="threadproof")
    for name, cases in suites.items():
        ElementTree.SubElement(root, "testsuite", name=name or "threadproof").extend(cases)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _element(case: _Case) -> ElementTree.Element:
    element = ElementTree.Element(
        "testcase", classname=case.group, name=case.name, time=f"{case.seconds:.3f}"
    )
    if tag := _TAGS.get(case.outcome, "skipped"):
        message = f"{case.outcome}: {case.message}".removesuffix(": ")
        ElementTree.SubElement(element, tag, message=message).text = case.detail
    return element


def _cases(results: Results) -> Iterator[_Case]:
    for check in results.checks:
        allowed = check.outcome == "fail" and not results.fails_on(check)
        outcome = "allowed failure" if allowed else check.outcome
        message = check.message or check.rule
        yield _Case(
            check.target,
            check.profile,
            check.clause,
            outcome,
            message,
            _detail(check),
            check.seconds,
        )
    for m in results.measurements:
        if m.purpose != "capacity":
            name = f"{wording.metric_name(m)} at {wording.offered(m)}"
            message = f"{m.errors:,} of {m.count:,} requests failed"
            yield _Case(m.target, "load", name, "fail" if m.errors else "pass", message)
    for b in results.budgets:
        yield _Case(b.target, "budgets", wording.budget_name(b), b.outcome, b.reason)
    for comparison in results.comparisons:
        suite = comparison.candidate
        for r in comparison.ratios:
            yield _Case(suite, "ratios", wording.ratio_name(r), r.outcome, wording.interval(r))
        for t in comparison.round_trips:
            message = f"{t.candidate:g} against {t.base:g}"
            yield _Case(suite, "round trips", f"{t.operation}: {t.store}", t.outcome, message)
    verdict = verdict_of(results)
    outcome = "error" if verdict.status == "inconclusive" else verdict.status
    yield _Case("", "run", "verdict", outcome, verdict.reason, "\n".join(verdict.further_reasons))


def _detail(check: Check) -> str:
    fields = {"Rule": check.rule, "Expected": check.expected, "Received": check.received}
    lines = [f"{name}: {value}" for name, value in fields.items() if value]
    return "\n".join(lines + [exchange.curl for exchange in check.exchanges if exchange.curl])
