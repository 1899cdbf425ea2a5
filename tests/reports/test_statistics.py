import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reports.made import load_of
from threadproof.errors import InputError
from threadproof.reports.budgets import judge_budgets
from threadproof.reports.drift import drifts
from threadproof.reports.results import Budget
from threadproof.reports.samples import HEADER
from threadproof.reports.statistics import measure, percentiles, read_series, series_of

LATENCIES = st.lists(st.floats(0.001, 1e5), min_size=1, max_size=300)
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def measured(folder, latencies, **load):
    load = load_of(folder, latencies, **load)
    return measure(load, "create", series_of(load, folder)["create"])


@quick
@given(LATENCIES, st.sampled_from([50, 90, 95, 99]))
def test_a_percentile_is_the_least_sample_that_covers_its_share(latencies, percentile):
    [found] = percentiles(np.array(latencies), [percentile])
    if percentile > 50 and len(latencies) * (100 - percentile) < 100:
        assert found is None
    else:
        needed = len(latencies) * percentile
        assert found == min(x for x in latencies if sum(y <= x for y in latencies) * 100 >= needed)


@quick
@given(LATENCIES, st.data())
def test_failing_a_request_never_lowers_a_percentile(latencies, data):
    worse = np.array(latencies)
    worse[list(data.draw(st.sets(st.integers(0, len(latencies) - 1))))] = np.inf
    before, after = percentiles(np.array(latencies), (50, 90)), percentiles(worse, (50, 90))
    assert all(late is None or late >= early for early, late in zip(before, after, strict=True))


def test_quick_failures_rank_last_and_are_not_throughput(tmp_path):
    m = measured(tmp_path, range(1, 91), errors=10)
    assert (m.p50_ms, m.p90_ms, m.p99_ms) == (50, 90, None)
    assert (m.count, m.errors, m.error_kinds, m.per_second) == (100, 10, {"http-503": 10}, 9)


def test_p99_needs_a_hundred_samples(tmp_path):
    assert measured(tmp_path, [1] * 99).p99_ms is None
    assert measured(tmp_path, [1] * 100).p99_ms == 1


def test_a_backlog_lowers_throughput(tmp_path):
    assert measured(tmp_path, [10_100] * 100).per_second == 5


def test_files_merge_without_warm_up_or_a_torn_last_line(tmp_path):
    (tmp_path / "a").write_text(HEADER + "create,-0.5,99,\ncreate,0.1,1,\ncreate,0.2,2")
    (tmp_path / "b").write_text(HEADER + "get,0.1,5,timeout\ncreate,0.3,3,\n")
    (tmp_path / "c").write_text(HEADER)
    series = read_series(sorted(tmp_path.iterdir()))
    assert list(series["create"].latencies) == [1, 3]
    assert series["get"].error_kinds == {"timeout": 1}


@pytest.mark.parametrize("text", ["other,columns\n", HEADER + "create,soon,1,\n"])
def test_a_damaged_sample_file_is_named(tmp_path, text):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=r"bad\.csv"):
        read_series([tmp_path / "bad.csv"])


@pytest.mark.parametrize(
    ("latencies", "load", "budget", "outcome"),
    [
        ([5] * 200, {}, {}, "met"),
        ([5] * 195 + [50] * 5, {}, {}, "missed"),
        ([5] * 195, {"errors": 5}, {}, "missed"),
        ([5] * 50, {}, {}, "inconclusive"),
        ([5] * 49 + [50], {}, {}, "inconclusive"),
        ([50] * 50, {}, {}, "missed"),
        ([5] * 200, {"doubts": ["lag"]}, {}, "inconclusive"),
        ([50] * 200, {"doubts": ["lag"]}, {}, "inconclusive"),
        ([5] * 200, {}, {"metric": "mistyped"}, "inconclusive"),
        ([5] * 200, {}, {"rate": 100}, "inconclusive"),
        ([50] * 200, {}, {"rate": 100}, "missed"),
        ([5] * 200, {}, {"rate": 10}, "met"),
        ([50] * 200, {}, {"rate": 10}, "inconclusive"),
        ([5] * 200, {"clients": 4}, {"rate": 10}, "inconclusive"),
    ],
)
def test_budgets(tmp_path, latencies, load, budget, outcome):
    load = load_of(tmp_path, latencies, **load)
    budgets = [Budget(scenario="create", p99_ms=10, **budget), Budget(scenario="other", p50_ms=1)]
    [judged] = judge_budgets(budgets, load, series_of(load, tmp_path))
    assert judged.outcome == outcome


def test_a_budget_for_the_rate_that_ran_sets_the_other_rates_aside(tmp_path):
    load = load_of(tmp_path, [5] * 200)
    budgets = [Budget(scenario="create", rate=rate, p50_ms=10) for rate in (50, 500)]
    assert [b.rate for b in judge_budgets(budgets, load, series_of(load, tmp_path))] == [50]


def test_drift_tells_a_trend_from_a_spike(tmp_path):
    def rising(latencies, memory):
        load = load_of(tmp_path, latencies, seconds=60, server_memory=list(enumerate(memory)))
        m = measure(load, "create", series_of(load, tmp_path)["create"])
        return {drift.quantity for drift in drifts(load, m) if drift.rising}

    assert rising(np.linspace(5, 10, 600), range(100, 160)) == {"median latency", "server memory"}
    assert rising([5] * 570 + [500] * 30, [100] * 57 + [300] * 3) == set()
