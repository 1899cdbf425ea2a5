"""Whether latency, errors or memory crept up during a soak."""

from collections.abc import Iterator, Sequence

import numpy as np

from threadproof.reports.results import Drift, Load, Measurement

_GROWTH = 1.2  # less than this is not worth a warning, however steady


def drifts(load: Load, measurement: Measurement) -> Iterator[Drift]:
    windows = measurement.timeline
    quantities = {
        ("median latency", "ms"): [w.p50_ms for w in windows if w.p50_ms is not None],
        ("p99 latency", "ms"): [w.p99_ms for w in windows if w.p99_ms is not None],
        ("failed requests", "%"): [100 * w.errors / w.count for w in windows],
        ("server memory", "MB"): [megabytes for _, megabytes in load.server_memory],
    }
    for (quantity, unit), values in quantities.items():
        if len(values) >= 6:
            yield _drift(load, quantity, unit, values)


def _drift(load: Load, quantity: str, unit: str, values: Sequence[float]) -> Drift:
    third = len(values) // 3
    _, early, early_high = np.percentile(values[:third], (25, 50, 75))
    late_low, late, _ = np.percentile(values[-third:], (25, 50, 75))
    return Drift(
        target=load.target,
        scenario=load.scenario,
        quantity=quantity,
        unit=unit,
        early=early,
        late=late,
        # Quartiles that do not overlap tell a trend from a spike or from noise.
        rising=bool(late > early * _GROWTH and late_low > early_high),
    )
