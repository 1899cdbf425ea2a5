"""What is timed, and from when. Only bounds that hold on a busy machine are asserted here;
benchmarks/generator.py shows the accuracy."""

import os
import signal
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scenarios.rig import generators, measured, once_measuring, tell
from threadproof.reports.results import Budget
from threadproof.scenarios.plan import Block, Workload
from threadproof.scenarios.runner import LoadSession
from threadproof.scenarios.strain import Strain


def freeze(pid, seconds):
    os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.kill(pid, signal.SIGCONT)


def test_decoys_are_not_tokens_and_each_phase_is_timed_apart(server, tmp_path):
    workload = Workload(delay=0.1, tokens=2, pace=0.5, turns=1)
    tell(server, thinking=0.3, create_delay=0.6)
    with LoadSession(server, tmp_path, workload=workload, quiet=True) as session:
        load = session.run("first-token", rate=20, seconds=0.5, warmup=1)
    median = {name: m.p50_ms for name, m in measured(load, tmp_path).items()}

    assert 99 <= median["first_token"] < 399 <= median["first_text"] < 899
    assert median["create"] >= 599
    assert median["create_plus_first_token"] >= 698
    assert median["end_to_history"] < 499


def test_a_two_second_freeze_of_the_server_shows_in_p99(server, tmp_path):
    with (
        LoadSession(server, tmp_path, quiet=True) as session,
        once_measuring(tmp_path, lambda: freeze(server.server.pid, 2)),
    ):
        load = session.run("first-token", rate=100, seconds=3, warmup=0.2)
    metrics = measured(load, tmp_path)

    assert (metrics["first_token"].count, metrics["first_token"].errors) == (300, 0)
    assert metrics["first_token"].p99_ms > 1800
    assert metrics["create"].p99_ms > 1800


def test_a_freeze_of_the_generator_is_its_own_fault(server, tmp_path):
    others = generators("alone")
    with LoadSession(server, tmp_path, quiet=True) as session:
        (generator,) = set(generators("alone")) - set(others)
        with once_measuring(tmp_path, lambda: freeze(generator.pid, 0.7)):
            load = session.run("create", rate=100, seconds=2, warmup=0)

    assert "the load generator" in load.doubts[0]
    assert measured(load, tmp_path)["create"].count == 200


def test_an_open_loop_queues_where_a_closed_loop_slows_down(session, folder):
    tell(session.deployment, serial=0.05)
    opened = measured(session.run("create", rate=100, seconds=0.3, warmup=0), folder)["create"]
    closed = measured(session.run("create", clients=1, seconds=0.3, warmup=0), folder)["create"]

    assert opened.count == 30
    assert opened.max_ms > 1100
    assert 1 <= closed.count <= 7


def test_one_by_one_sends_nothing_else(session):
    session.prepare("first-token")
    before = tell(session.deployment)
    session.one_by_one("first-token", 3)
    after = tell(session.deployment)

    sent = {route: after[route] - before[route] for route in ("creates", "stream", "history")}
    assert sent == {"creates": 3, "stream": 6, "history": 3}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.floats(0.5, 300), st.floats(0.1, 3), st.floats(0, 2), st.integers(1, 5))
def test_workers_share_out_every_arrival_once(rate, seconds, warmup, shares):
    whole = Block(scenario="create", lane="1", rate=rate, seconds=seconds, warmup=warmup)
    parts = [whole.model_copy(update={"share": n, "shares": shares}) for n in range(shares)]
    arrivals = sorted(arrival for part in parts for arrival in part.arrivals())

    assert [number for number, _ in arrivals] == [number for number, _ in whole.arrivals()]
    assert all(number / rate <= second <= (number + 1) / rate for number, second in arrivals)
    assert sum(second >= 0 for _, second in arrivals) == max(1, round(rate * seconds))


def doubts(latency_ms, lags_ms, budgets=(), **seen):
    strain = Strain(seconds=10, **seen)
    for lag in lags_ms:
        strain.add("create", (latency_ms + lag) / 1000, lag / 1000)
    return list(strain.doubts("create", budgets))


def test_lag_is_doubted_only_where_it_moves_a_figure():
    hiccups = [0.1] * 190 + [15] * 10
    assert not doubts(2, hiccups)
    assert not doubts(500, [20] * 200)
    assert "p50" in doubts(2, [5] * 200)[0]
    assert "p99" in doubts(2, [0.1] * 190 + [80] * 10)[0]
    assert "p99" in doubts(2, hiccups, [Budget(scenario="create", p99_ms=10)])[0]
    assert not doubts(2, hiccups, [Budget(scenario="create", p99_ms=50)])
    assert "of a core" in doubts(2, [0.1], cpu_seconds=9.5)[0]
    assert "gave up 3" in doubts(2, [0.1], skipped=3)[0]
