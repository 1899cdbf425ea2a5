from collections import Counter

import numpy as np
import pytest
from scipy.stats import binom

from threadproof.reports.gate import (
    Block,
    Paired,
    doubts_about,
    judge_ratios,
    judge_round_trips,
    paired_statistics,
)
from threadproof.reports.results import Load
from threadproof.reports.statistics import Series

TRIALS = 300


def block(latencies, **load):
    series = Series(np.zeros(len(latencies)), np.asarray(latencies, float), {}, 0)
    return Block(Load(scenario="create", seconds=1, **load), {"create": series})


def simulated(slowdown, process_noise, seed):
    """Outcomes on a machine that drifts, has bursts of other work, and luckier processes."""
    random = np.random.default_rng(seed)
    outcomes = Counter()
    for _ in range(TRIALS):
        pace = np.cumsum(random.normal(0, 0.015, 40)) + random.normal(0, process_noise, 40)
        pace += (random.random(40) < 0.05) * random.uniform(0.2, 1, 40)
        latencies = np.exp(pace[:, None] + random.normal(0, 0.2, (40, 100)))
        pairs = []
        for first in range(0, 40, 2):
            base, candidate = random.permutation([first, first + 1])
            pairs.append((block(latencies[base]), block(latencies[candidate] * slowdown)))
        ratios = judge_ratios(list(paired_statistics(pairs)), margin=0.1)
        regressed = any(ratio.outcome == "regression" for ratio in ratios)
        outcomes["regression" if regressed else ratios[0].outcome] += 1
    return outcomes


def test_a_server_passes_against_itself():
    outcomes = simulated(1, process_noise=0.03, seed=1)
    assert outcomes["regression"] == 0
    assert outcomes["pass"] >= 0.9 * TRIALS


def test_a_slowdown_of_a_quarter_is_caught():
    outcomes = simulated(1.25, process_noise=0.03, seed=2)
    assert outcomes["pass"] == 0
    assert outcomes["regression"] >= 0.95 * TRIALS


def test_heavy_noise_is_inconclusive_and_not_a_regression():
    outcomes = simulated(1, process_noise=0.3, seed=3)
    assert outcomes["regression"] <= 0.01 * TRIALS
    assert outcomes["inconclusive"] >= 0.8 * TRIALS


def paired(ratios, statistic="p50"):
    return Paired("create", "create", statistic, True, [(1, ratio) for ratio in ratios])


@pytest.mark.parametrize("pairs", [5, 6, 10, 20, 41])
@pytest.mark.parametrize("peers", [1, 2, 8])
def test_the_interval_is_the_narrowest_that_the_sign_test_allows(pairs, peers):
    ratio = judge_ratios([paired(range(1, pairs + 1))] * peers, margin=0.1)[0]
    allowed = [k for k in range(1, pairs) if 2 * binom.cdf(k - 1, pairs, 0.5) <= 0.045 / peers]
    if allowed:
        assert (ratio.low, ratio.high) == pytest.approx((allowed[-1], pairs + 1 - allowed[-1]))
    else:
        assert (ratio.low, ratio.outcome) == (None, "inconclusive")


@pytest.mark.parametrize(("times", "outcome"), [(0.8, "regression"), (0.95, "pass"), (2, "pass")])
def test_less_throughput_is_worse(times, outcome):
    assert judge_ratios([paired([times] * 10, "per_second")], margin=0.1)[0].outcome == outcome


def test_a_slower_tail_alone_is_a_regression():
    pairs = [(block([1] * 500), block([1] * 490 + [9] * 10))] * 20
    ratios = judge_ratios(list(paired_statistics(pairs)), margin=0.1)
    assert {r.statistic: r.outcome for r in ratios} == {
        "p50": "pass",
        "p90": "pass",
        "p99": "regression",
    }


def test_a_watched_statistic_must_be_noticeably_slower():
    pairs = [(block([0.01] * 500), block([0.01] * 490 + [0.09] * 10))] * 20
    ratios = judge_ratios(list(paired_statistics(pairs)), margin=0.1)
    assert [ratio.outcome for ratio in ratios] == ["pass", "pass", "inconclusive"]


@pytest.mark.parametrize(("strained", "doubts"), [(10, 0), (11, 1)])
def test_a_generator_that_limits_most_blocks_forbids_a_pass(strained, doubts):
    pairs = [(block([1]), block([1], doubts=["it lagged"] * (n < strained))) for n in range(20)]
    assert len(doubts_about(pairs)) == doubts


def test_an_empty_block_forbids_a_pass():
    stuck = Block(block([1]).load, {})
    [doubt] = doubts_about([(block([1]), block([1]))] * 19 + [(block([1]), stuck)])
    assert "1 of the create blocks" in doubt


def test_what_blocks_can_give():
    def statistics(count, **load):
        pairs = [(block([1] * count, **load),) * 2] * 6
        return {p.statistic: len(p.values) for p in paired_statistics(pairs)}

    assert statistics(499) == {"p50": 6, "p90": 6}
    assert statistics(10, clients=2) == {"p50": 6, "per_second": 6}
    assert statistics(1) == {"p50": 6}


@pytest.mark.parametrize(
    ("base", "candidate", "outcome"),
    [
        ([1, 1, 1], [2, 2, 2], "regression"),
        ([1, 9, 1], [2, 2, 2], "regression"),
        ([1, 1, 1], [5, 3, 1], "pass"),
        ([0, 0, 0], [1, 1, 1], "regression"),
        ([3, 3, 3], [2, 2, 2], "pass"),
    ],
)
def test_round_trips(base, candidate, outcome):
    assert judge_round_trips("create", "business", base, candidate).outcome == outcome
