"""`threadproof load`, and the users in someone's own locustfile."""

import csv
import json
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.scenarios.rig import command, generators, has_samples, target_file, tell, wait_for
from threadproof.cli import app
from threadproof.errors import InputError
from threadproof.harness.target import target_from
from threadproof.scenarios.agenda import agenda
from threadproof.scenarios.capacity import Step, search

BUDGET = '[[budgets]]\nscenario = "create"\nrate = {}\np50_ms = {}\n'


def load(folder, url, more, *flags):
    words = ["load", target_file(folder, url, more), "--out", str(folder / "out"), *flags]
    code = CliRunner().invoke(app, words, catch_exceptions=False).exit_code
    return code, json.loads((folder / "out" / "results.json").read_text())


def test_budgets_choose_the_load_and_a_missed_one_fails(server, tmp_path):
    tell(server, create_delay=0.5)
    budgets = BUDGET.format(10, 5000) + BUDGET.format(20, 100)
    code, results = load(tmp_path, server.url, budgets, "--seconds=1", "--warmup=0")

    # On a very busy machine the generator rightly doubts itself.
    first, second = ("inconclusive" if each["doubts"] else None for each in results["loads"])
    outcomes = [(budget["rate"], budget["outcome"]) for budget in results["budgets"]]
    assert outcomes == [(10, first or "met"), (20, second or "missed")]
    assert code == (3 if second else 1)


@pytest.mark.long
def test_the_capacity_of_a_server_that_manages_50_a_second(server, tmp_path):
    tell(server, serial=0.02)
    code, results = load(tmp_path, server.url, BUDGET.format(20, 100), "--capacity", "--seconds=3")

    assert code == 0
    assert 42 <= results["capacities"][0]["rate"] <= 55


@pytest.mark.long
def test_a_soak_shows_a_server_falling_behind(server, tmp_path):
    tell(server, serial=0.022)
    _, results = load(tmp_path, server.url, "", "--soak", "--scenario=create", "--seconds=10")

    rising = {drift["quantity"]: drift["rising"] for drift in results["drifts"]}
    assert rising == {"median latency": True, "failed requests": False}


def test_what_was_measured_is_reported_when_the_rest_cannot_run(server, tmp_path):
    tell(server, missing=["history"])
    flags = ["--scenario=create", "--scenario=history", "--seconds=0.2", "--warmup=0"]
    code, results = load(tmp_path, server.url, "", *flags, "--history-turns=1")

    assert (code, results["measurements"][0]["count"]) == (2, 10)
    assert "Seeding conversations failed" in results["verdict"]["reason"]


@pytest.mark.parametrize("during", ["seeding", "load"])
def test_ctrl_c_removes_the_threads_and_the_generator(server, tmp_path, during):
    flags = ["--scenario=search", "--threads=5000000"] if during == "seeding" else []
    words = ["load", target_file(tmp_path, server.url), "--seconds=600", "--out", tmp_path / "out"]
    tell(server, create_delay=0.01)
    with command(*words, *flags) as process:
        try:
            wait_for(lambda: tell(server)["threads"] > 20 and (flags or has_samples(tmp_path, 30)))
            (generator,) = generators("alone", process.pid)
        finally:
            process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[0]

    assert (process.returncode, "Traceback" in said) == (130, False), said
    assert tell(server)["threads"] == 0
    assert not generator.is_running()
    assert ("it was interrupted" in said) == (during == "load")


def test_the_users_work_in_ones_own_locustfile(server, tmp_path):
    (tmp_path / "locustfile.py").write_text(
        "from threadproof.scenarios.users import FirstTokenUser, ThreadUser\n"
        "from threadproof.scenarios.plan import Workload\n"
        "class Searcher(ThreadUser):\n"
        "    scenario, workload = 'search', Workload(threads=100)\n"
        f"    target_file = {target_file(tmp_path, server.url)!r}\n"
    )
    flags = ["--headless", "-u", "2", "-r", "10", "-t", "3", "--csv", "out", "-H", server.url]
    subprocess.run([sys.executable, "-m", "locust", *flags], cwd=tmp_path, check=True, timeout=60)

    rows = csv.DictReader((tmp_path / "out_stats.csv").read_text().splitlines())
    assert {"first_token", "search_rare"} <= {row["Name"] for row in rows}
    assert tell(server)["threads"] == 0


@pytest.mark.parametrize(
    ("budget", "named"),
    [({"scenario": "first_token"}, "first-token"), ({"scenario": "create", "metric": "x"}, "'x'")],
)
def test_a_mistyped_budget_is_named(budget, named):
    target = target_from({"url": "http://127.0.0.1:1", "budgets": [budget | {"p99_ms": 1}]})
    with pytest.raises(InputError, match=named):
        agenda(target, ["history"])


@settings(derandomize=True, deadline=None)
@given(st.floats(0.1, 20_000), st.integers(1, 5000))
def test_the_search_finds_any_capacity_within_a_tenth(capacity, start):
    found, limit = search(lambda rate: Step(rate <= capacity), start, highest=10_000)

    if capacity < 1:
        assert (found, limit.held) == (None, False)
    elif capacity >= 10_000:
        assert (found, limit.held) == (10_000, None)
    else:
        assert capacity / 1.1 <= found <= capacity
        assert limit.held is False
