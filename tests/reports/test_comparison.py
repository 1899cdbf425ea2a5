"""The parts of a comparison that do not depend on timing."""

import pytest

from tests.reports.delayed_server import write_target
from threadproof.harness.runner import run_checks
from threadproof.harness.target import load_target, reference_target
from threadproof.reports.recording import Recording
from threadproof.reports.results import Check, Run
from threadproof.reports.verdict import decide
from threadproof.scenarios import comparison
from threadproof.scenarios.plan import Workload

GRAPH = """
from langgraph.graph import MessagesState, StateGraph

builder = StateGraph(MessagesState)
builder.add_sequence([(f"step{{n}}", lambda state: {{}}) for n in range({steps})])
builder.set_entry_point("step0")
"""


def compared(tmp_path, monkeypatch, base, candidate, **parts):
    monkeypatch.setattr(comparison, "_time", lambda *_: None)
    design = comparison.Design(
        **{"checks": False, "round_trips": False, "fresh_processes": False} | parts,
        **{"rate": None, "clients": None, "pairs": 6, "seconds": 1, "warmup": 0, "seed": 0},
        scenarios=["create"],
        margin=0.1,
        workload=Workload(),
    )
    run = Recording(tmp_path, Run(command="compare"))
    comparison.compare(base, candidate, design, run)
    return run.results


def test_a_longer_graph_shows_in_round_trips(tmp_path, monkeypatch, shared_servers):
    def serving(steps):
        file = tmp_path / f"graph{steps}.py"
        file.write_text(GRAPH.format(steps=steps))
        return reference_target("postgres", "--graph", f"{file}:builder")

    with shared_servers():
        results = compared(tmp_path, monkeypatch, serving(1), serving(8), round_trips=True)
    trips = {(t.operation, t.store): t for t in results.comparisons[0].round_trips}
    assert trips["run", "checkpoint"].outcome == "regression"
    assert trips["create", "business"].outcome == "pass"
    # One insert, and a look-up of the token wherever its cache has run out.
    assert {trips["create", "business"].base, trips["create", "business"].candidate} <= {1, 2}
    assert "more round trips to the checkpoint database" in decide(results).reason


@pytest.mark.parametrize(
    ("base", "candidate", "level", "fails"),
    [
        (["pass"] * 3, "fail", "MUST", True),
        (["unsupported"] * 3, "fail", "MUST", True),
        (["pass"] * 3, "fail", "SHOULD", False),
        (["pass"] * 3, "known-fail", "MUST", False),
        (["pass"], "unsupported", "MUST", False),
        (["fail"], "fail", "MUST", False),
        (["known-fail"], "fail", "MUST", False),
        (["pass", "pass", "fail"], "fail", "MUST", False),
    ],
)
def test_only_a_new_failure_fails_the_gate(tmp_path, monkeypatch, base, candidate, level, fails):
    outcomes = {"base": iter(base), "candidate": iter([candidate])}

    def scripted_checks(target, run, seed, patterns=()):
        outcome = next(outcomes[target.name])
        run.results.checks.append(
            Check(clause="c", outcome=outcome, level=level, target=target.name)
        )

    monkeypatch.setattr(comparison, "run_checks", scripted_checks)
    sides = [reference_target().model_copy(update={"name": name}) for name in outcomes]
    results = compared(tmp_path, monkeypatch, *sides, checks=True)
    assert results.comparisons[0].newly_failing == ["c"] * fails
    assert (decide(results).reason == "1 MUST clause newly failed: c.") == fails


def test_a_real_server_that_newly_breaks_a_clause(tmp_path, monkeypatch):
    def one_check(target, run, seed, patterns=("search.nested",)):
        run_checks(target, run, seed, patterns)

    monkeypatch.setattr(comparison, "run_checks", one_check)
    base = load_target(write_target(tmp_path / "base.toml"))
    candidate = load_target(write_target(tmp_path / "candidate.toml", fault="drops-filter"))
    results = compared(tmp_path, monkeypatch, base, candidate, checks=True)
    assert decide(results).reason == "1 MUST clause newly failed on candidate: search.nested."
