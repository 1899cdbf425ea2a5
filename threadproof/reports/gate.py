"""The statistics of a comparison.

Requests within a block share a process and a moment, so they are not independent. The unit of
evidence is a pair of blocks, and the estimate is the median of the pairs' ratios. Its interval is
made of order statistics, which assumes nothing about the noise and is the same for log ratios.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.stats import quantile_test

from threadproof.reports.results import Judgement, Load, Measurement, Ratio, RoundTrips
from threadproof.reports.statistics import Series, measure, per_second, percentiles

# The chance that any interval misses is 5%. Bonferroni's rule shares it out, and the ratios that
# a pass waits for get most of it.
_RISK = {True: 0.045, False: 0.005}
_BLOCK_SAMPLES = {50: 1, 90: 50, 99: 500}  # five samples beyond a tail's percentile
# The gap between two tokens can double from 20 to 40 microseconds, and nobody is the worse for it.
_NOTICEABLE_MS = 1


@dataclass(frozen=True)
class Block:
    load: Load
    series: dict[str, Series]


Pair = tuple[Block, Block]  # base, candidate


@dataclass(frozen=True)
class Paired:
    """One statistic, from each pair's base and candidate."""

    scenario: str
    metric: str
    statistic: str
    required: bool
    values: Sequence[tuple[float, float]]


def paired_statistics(pairs: Sequence[Pair]) -> Iterator[Paired]:
    """Every statistic that one scenario's blocks can give. A pass waits for the main ones."""
    load = pairs[0][0].load
    seen = (metric for pair in pairs for block in pair for metric in block.series)
    for metric in dict.fromkeys([load.main_metric, *seen]):
        for percentile in _BLOCK_SAMPLES:
            both = [[_percentile(block, metric, percentile) for block in pair] for pair in pairs]
            values = [(base, candidate) for base, candidate in both if base and candidate]
            needed = metric == load.main_metric and percentile == 50
            if needed or len(values) == len(pairs):
                yield Paired(load.scenario, metric, f"p{percentile}", needed, values)
        if load.clients and metric == load.main_metric:
            rates = [[_throughput(block, metric) for block in pair] for pair in pairs]
            values = [(base, candidate) for base, candidate in rates if base and candidate]
            yield Paired(load.scenario, metric, "per_second", True, values)


def _percentile(block: Block, metric: str, percentile: int) -> float | None:
    series = block.series.get(metric)
    if series is None or len(series.latencies) < _BLOCK_SAMPLES[percentile]:
        return None
    return percentiles(series.latencies, [percentile])[0]


def _throughput(block: Block, metric: str) -> float | None:
    series = block.series.get(metric)
    return per_second(series, block.load.seconds) if series else None


def judge_ratios(statistics: Sequence[Paired], margin: float) -> list[Ratio]:
    ratios = []
    for paired in statistics:
        peers = sum(other.required == paired.required for other in statistics)
        ratios.append(_ratio(paired, 1 - _RISK[paired.required] / peers, margin))
    return ratios


def _ratio(paired: Paired, confidence: float, margin: float) -> Ratio:
    ratio = Ratio(
        scenario=paired.scenario,
        metric=paired.metric,
        statistic=paired.statistic,
        required=paired.required,
        confidence=confidence,
        pairs=[candidate / base for base, candidate in paired.values],
    )
    if not ratio.pairs:
        return ratio
    ratio.base = median(base for base, _ in paired.values)
    ratio.candidate = median(candidate for _, candidate in paired.values)
    logs = np.log(ratio.pairs)
    ratio.ratio = math.exp(np.median(logs))
    low, high = np.exp(quantile_test(logs).confidence_interval(confidence))
    if math.isfinite(low) and math.isfinite(high):  # too few pairs give no interval
        ratio.low, ratio.high = float(low), float(high)
        least, most = (1 / high, 1 / low) if paired.statistic == "per_second" else (low, high)
        noticeable = paired.required or ratio.candidate - ratio.base >= _NOTICEABLE_MS
        if least > 1 + margin and noticeable:
            ratio.outcome = "regression"
        elif most < 1 + margin:
            ratio.outcome = "pass"
    return ratio


def pooled_measurements(blocks: Sequence[Block]) -> Iterator[Measurement]:
    """One side's blocks of one scenario taken together, for the tables and charts."""
    load = blocks[0].load.model_copy(update={"seconds": sum(b.load.seconds for b in blocks)})
    for metric in dict.fromkeys(metric for block in blocks for metric in block.series):
        parts = [(b.series[metric], b.load.seconds) for b in blocks if metric in b.series]
        pooled = Series(
            starts=np.concatenate([series.starts for series, _ in parts]),
            latencies=np.concatenate([series.latencies for series, _ in parts]),
            error_kinds=sum((Counter(series.error_kinds) for series, _ in parts), Counter()),
            busy_seconds=sum(max(series.busy_seconds, seconds) for series, seconds in parts),
        )
        yield measure(load, metric, pooled)


def doubts_about(pairs: Sequence[Pair]) -> list[str]:
    """A disturbed block is noise, which the interval allows for, and can't fake a regression.

    But a generator that limits most blocks makes both sides look alike, so it forbids a pass.
    So does an empty block: its pair gives no ratio, and it is the slow ones that come up empty.
    """
    for blocks in zip(*pairs, strict=True):
        first = blocks[0].load
        if empty := sum(first.main_metric not in block.series for block in blocks):
            where = f"{first.scenario} blocks on {first.target}"
            return [f"{empty} of the {where} had no sample: raise --seconds."]
        doubted = [block.load for block in blocks if block.load.doubts]
        if 2 * len(doubted) > len(blocks):
            load = doubted[0]
            return [
                f"{len(doubted)} of the {len(blocks)} {load.scenario} blocks on {load.target} "
                f"can't be trusted. In the first, {load.doubts[0]}."
            ]
    return []


def judge_round_trips(
    operation: str, store: str, base: Sequence[int], candidate: Sequence[int]
) -> RoundTrips:
    """Takes the counts of several single operations on each side.

    A pool's new connection, a poll or a heartbeat can only add to a count, so the candidate has
    regressed when even its cheapest operation costs more than the base's usual one.
    """
    outcome: Judgement = "regression" if min(candidate) > median(base) else "pass"
    return RoundTrips(
        operation=operation,
        store=store,
        base=median(base),
        candidate=median(candidate),
        outcome=outcome,
    )
