"""Measurements from raw samples.

A failed operation ranks as infinitely slow. Leaving it out, or using the time that it took to
fail, would let a server improve its percentiles by refusing work.
"""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threadproof.errors import InputError
from threadproof.reports.results import Load, Measurement, Window
from threadproof.reports.samples import HEADER

Floats = NDArray[np.float64]

MAX_WINDOWS = 60
_TYPES = {"metric": "category", "start_s": "float", "latency_ms": "float", "error": "category"}
_CURVE = (1, 5, 10, 20, 30, 40, 50, 60, 70, 75, 80, 85, 90, 93, 95, 97, 98, 99, 99.5, 99.9, 99.99)


@dataclass(frozen=True)
class Series:
    """The samples of one metric."""

    starts: Floats
    latencies: Floats  # infinite for a failure
    error_kinds: dict[str, int]
    busy_seconds: float  # until the last success ended


def read_series(paths: Iterable[Path]) -> dict[str, Series]:
    """The measured samples in these files, by metric."""
    frames = [frame for path in paths if len(frame := _read(path))]
    if not frames:
        return {}
    samples = frames[0] if len(frames) == 1 else _joined(frames)
    del frames
    return {
        str(metric): _series(rows)
        for metric, rows in samples.groupby("metric", observed=True, sort=False)
    }


def _read(path: Path) -> pd.DataFrame:
    try:
        text = path.read_bytes()
        if not text.startswith(HEADER.encode()):
            raise ValueError(f"its first line should be {HEADER.strip()}")
        if not text.endswith(b"\n"):  # the writer was killed in mid-line
            text = text[: text.rfind(b"\n") + 1]
        frame = pd.read_csv(io.BytesIO(text), dtype=_TYPES, na_filter=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read the samples in {path}: {error}") from error
    return frame[frame["start_s"] >= 0]


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    # Columns whose categories differ would be joined as strings, at many times the memory.
    shared = {
        column: pd.CategoricalDtype(
            sorted({label for frame in frames for label in frame[column].cat.categories})
        )
        for column in ("metric", "error")
    }
    return pd.concat([frame.astype(shared) for frame in frames], ignore_index=True)


def _series(rows: pd.DataFrame) -> Series:
    failed = (rows["error"] != "").to_numpy()
    starts, latencies = rows["start_s"].to_numpy(), rows["latency_ms"].to_numpy()
    kinds = rows["error"][failed].value_counts()
    return Series(
        starts=starts,
        latencies=np.where(failed, np.inf, latencies),
        error_kinds={str(kind): int(count) for kind, count in kinds.items() if count},
        busy_seconds=float((starts + latencies / 1000).max(where=~failed, initial=0)),
    )


def samples_needed(percentile: float) -> int:
    """Enough for one sample to lie beyond the percentile: 100 for p99. Any count has a median."""
    return 1 if percentile <= 50 else math.ceil(round(100 / (100 - percentile), 6))


def percentiles(latencies: Floats, wanted: Sequence[float]) -> list[float | None]:
    """Nearest-rank percentiles, so each is a latency that was really seen."""
    ordered = np.sort(latencies)
    found: list[float | None] = []
    for percentile in wanted:
        if len(ordered) < samples_needed(percentile):
            found.append(None)
            continue
        value = float(ordered[math.ceil(round(len(ordered) * percentile / 100, 6)) - 1])
        found.append(value if math.isfinite(value) else None)
    return found


def per_second(series: Series, seconds: float) -> float:
    """Successes a second. A backlog that drains after the last arrival lengthens the time."""
    return int(np.isfinite(series.latencies).sum()) / max(seconds, series.busy_seconds, 1e-9)


def measure(load: Load, metric: str, series: Series) -> Measurement:
    curve = dict(zip(_CURVE, percentiles(series.latencies, _CURVE), strict=True))
    slowest = float(series.latencies.max())
    return Measurement(
        **load.model_dump(include={"scenario", "target", "purpose", "rate", "clients", "seconds"}),
        metric=metric,
        count=len(series.latencies),
        errors=sum(series.error_kinds.values()),
        error_kinds=series.error_kinds,
        per_second=round(per_second(series, load.seconds), 2),
        p50_ms=curve[50],
        p90_ms=curve[90],
        p95_ms=curve[95],
        p99_ms=curve[99],
        max_ms=slowest if math.isfinite(slowest) else None,
        distribution=[(at, value) for at, value in curve.items() if value is not None],
        timeline=[] if load.purpose in ("block", "capacity") else _timeline(series, load.seconds),
    )


def _timeline(series: Series, seconds: float) -> list[Window]:
    width = max(1, math.ceil(seconds / MAX_WINDOWS))
    windows = []
    for index, group in pd.Series(series.latencies).groupby((series.starts // width).astype(int)):
        latencies = np.asarray(group, np.float64)
        p50, p99 = percentiles(latencies, (50, 99))
        slowest = float(latencies.max())
        windows.append(
            Window(
                second=int(str(index)) * width,
                count=len(latencies),
                errors=int(np.isinf(latencies).sum()),
                p50_ms=p50,
                p99_ms=p99,
                max_ms=slowest if math.isfinite(slowest) else None,
            )
        )
    return windows


def series_of(load: Load, folder: Path) -> dict[str, Series]:
    """A load's samples by metric, with the scenario's main metric first."""
    found = read_series(folder / name for name in load.samples)
    return dict(sorted(found.items(), key=lambda item: (item[0] != load.main_metric, item[0])))
