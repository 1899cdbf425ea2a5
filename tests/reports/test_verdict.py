from xml.etree import ElementTree

import pytest

from tests.reports.made import load_of
from threadproof.reports.formats import junit
from threadproof.reports.recording import Recording
from threadproof.reports.results import Budget, Capacity, Check, Run, Subject
from threadproof.reports.verdict import decide

PASSED = {"outcome": "pass"}
MENDED = {"outcome": "fail", "level": "SHOULD", "unexpected_pass": True}
LAGGED = {"doubts": ["The generator lagged."]}
FAST, SLOW = Budget(scenario="create", p99_ms=10), Budget(scenario="create", p99_ms=1)


@pytest.mark.parametrize(
    ("command", "checks", "load", "budgets", "code", "reason"),
    [
        ("check", [PASSED, {"outcome": "unsupported"}], None, [], 0, "1 check passed"),
        ("check", [PASSED, {"outcome": "not-observable"}], None, [], 0, "1 check passed"),
        ("check", [PASSED, {"outcome": "known-fail"}], None, [], 0, "but the known ones"),
        ("check", [PASSED, {"outcome": "fail", "level": "SHOULD"}], None, [], 0, "no MUST"),
        ("check", [PASSED, {"outcome": "fail"}], None, [], 1, "1 MUST clause failed: c1."),
        ("check", [MENDED], None, [], 1, "known failure passed"),
        ("check", [{"outcome": "error"}, {"outcome": "fail"}], None, [], 1, "MUST"),
        ("check", [PASSED, {"outcome": "error"}], None, [], 2, "could not be checked: c1"),
        ("check", [], None, [], 2, "No clause"),
        ("check", [{"outcome": "unsupported"}], None, [], 2, "No clause"),
        ("load", [], None, [], 2, "Nothing"),
        ("load", [], {}, [], 0, "No request failed"),
        ("load", [], {"errors": 1}, [], 1, "1 of 201 create requests failed at 50/s (http-503)"),
        ("load", [], {"errors": 1, **LAGGED}, [], 1, "requests failed"),
        ("load", [], LAGGED, [], 3, "the generator lagged"),
        ("load", [], {}, [SLOW], 1, "5.00 ms against 1.00 ms"),
        ("verify", [PASSED], LAGGED, [], 0, "passed"),
        ("verify", [PASSED], LAGGED, [FAST], 3, "could not be judged"),
        ("verify", [PASSED], {}, [FAST], 0, "passed"),
        ("verify", [], {}, [], 2, "No clause"),
    ],
)
def test_exit_code_and_reason(tmp_path, command, checks, load, budgets, code, reason):
    run = Recording(tmp_path, Run(command=command))
    run.results.checks = [Check(clause=f"c{n}", **check) for n, check in enumerate(checks)]
    if load is not None:
        run.add_load(load_of(tmp_path, [5] * 200, **load), budgets)
    verdict = decide(run.results)
    assert verdict.exit_code == code
    assert reason in verdict.reason

    suites = ElementTree.fromstring(junit.render(run.results))
    assert (suites.get("failures") == suites.get("errors") == "0") == (code == 0)


def test_a_load_without_samples_is_no_pass(tmp_path):
    run = Recording(tmp_path, Run(command="load"))
    run.add_load(load_of(tmp_path, []))
    assert decide(run.results).exit_code == 3


def test_one_storage_on_which_nothing_was_checked_is_no_pass(tmp_path):
    results = Recording(tmp_path, Run(command="check")).results
    results.targets = [Subject(name="sqlite"), Subject(name="mysql")]
    results.checks = [Check(clause="c", outcome="pass", target="sqlite")]
    assert decide(results).reason == "No clause could be checked on mysql."


@pytest.mark.parametrize(
    ("rate", "conclusive", "code"), [(50, True, 0), (None, True, 1), (50, False, 3)]
)
def test_overloading_a_server_to_find_its_capacity_fails_nothing(tmp_path, rate, conclusive, code):
    run = Recording(tmp_path, Run(command="load"))
    run.add_load(load_of(tmp_path, [5] * 200, errors=9, purpose="capacity"), [SLOW])
    capacity = Capacity(scenario="create", rate=rate, limited_by="errors", conclusive=conclusive)
    run.results.capacities.append(capacity)
    assert decide(run.results).exit_code == code
