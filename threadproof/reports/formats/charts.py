"""Charts as inline SVG. They hold only our own words: legends and titles are in the page."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from threadproof.reports.results import Comparison, Measurement, Results
from threadproof.reports.wording import metric_name, offered, ratio_name

# Mid tones, which read on a light page and on a dark one.
_COLOURS = ("#3b82f6", "#f08c00", "#12a594", "#a855f7", "#e8599b", "#84a80b", "#0ea5c6", "#a1785c")
_GREY, _RED = "#808a99", "#e5484d"
_TICKS = {50: "p50", 90: "p90", 99: "p99", 99.9: "p99.9", 99.99: "p99.99"}
_STEPS = (1, 2, 5, 10)

Points = Sequence[tuple[float, float | None]]


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    points: Points
    style: str = "solid"  # or dashed, or dots


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    svg: Markup


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _by_metric(measurements: Sequence[Measurement]) -> dict[str, list[Measurement]]:
    groups = defaultdict(list)
    for measurement in measurements:
        groups[metric_name(measurement)].append(measurement)
    return groups


def _label(measurement: Measurement) -> str:
    return f"{measurement.target} at {offered(measurement)}"


def _main(results: Results) -> list[Measurement]:
    main = {(load.scenario, load.main_metric) for load in results.loads}
    return [m for m in results.measurements if (m.scenario, m.metric) in main]


def distributions(results: Results) -> list[Chart]:
    def stretched(percentile: float) -> float:
        return -math.log10(1 - percentile / 100)  # each further nine gets the same width

    def mark_percentiles(axes: Axes) -> None:
        reach = max(axes.dataLim.x1, stretched(50))
        ticks = {stretched(at): name for at, name in _TICKS.items() if stretched(at) <= reach}
        axes.set_xticks(list(ticks), list(ticks.values()))

    measured = [m for m in results.measurements if m.distribution and m.purpose != "capacity"]
    charts = []
    for name, group in _by_metric(measured).items():
        lines = [
            Line(_label(m), _colour(index), [(stretched(at), ms) for at, ms in m.distribution])
            for index, m in enumerate(group)
        ]
        charts.append(_chart(name, lines, "percentile", "ms", mark_percentiles))
    return charts


def against_rate(results: Results) -> list[Chart]:
    charts = []
    for name, group in _by_metric(_main(results)).items():
        lines = []
        for index, target in enumerate(dict.fromkeys(m.target for m in group)):
            steps = {m.rate: m for m in group if m.target == target and m.rate is not None}
            if len(steps) > 1:
                p50 = [(rate, steps[rate].p50_ms) for rate in sorted(steps)]
                p99 = [(rate, steps[rate].p99_ms) for rate in sorted(steps)]
                lines.append(Line(f"{target} p50", _colour(index), p50))
                lines.append(Line(f"{target} p99", _colour(index), p99, "dashed"))
        if lines:
            charts.append(_chart(name, lines, "requests a second", "ms"))
    return charts


def over_time(results: Results) -> list[Chart]:
    charts = []
    for name, group in _by_metric([m for m in _main(results) if len(m.timeline) > 1]).items():
        lines, failures = [], []
        for index, m in enumerate(group):
            colour, windows = _colour(index), m.timeline
            lines.append(Line(f"{_label(m)} p50", colour, [(w.second, w.p50_ms) for w in windows]))
            slowest = [(w.second, w.max_ms) for w in windows]
            lines.append(Line("slowest", colour, slowest, "dashed"))
            if m.errors:
                failures.append(Line(_label(m), colour, [(w.second, w.errors) for w in windows]))
        charts.append(_chart(name, lines, "seconds", "ms"))
        if failures:
            charts.append(_chart(f"{name}: failures", failures, "seconds", "requests"))
    soaks = [load for load in results.loads if load.purpose == "soak" and load.server_memory]
    if soaks:
        lines = [
            Line(f"{load.target}, {load.scenario}", _colour(index), load.server_memory)
            for index, load in enumerate(soaks)
        ]
        charts.append(_chart("server memory", lines, "seconds", "MB"))
    return charts


def pair_ratios(comparison: Comparison) -> list[Chart]:
    charts = []
    for ratio in comparison.ratios:
        if ratio.required and ratio.pairs:
            ends = (0.5, len(ratio.pairs) + 0.5)
            limit = (1 + comparison.margin) ** (-1 if ratio.statistic == "per_second" else 1)
            lines = [
                Line("one pair", _colour(0), list(enumerate(ratio.pairs, 1)), "dots"),
                Line("no change", _GREY, [(end, 1) for end in ends]),
                Line("margin", _RED, [(end, limit) for end in ends], "dashed"),
            ]
            charts.append(_chart(ratio_name(ratio), lines, "pair", "candidate / base"))
    return charts


def _chart(
    title: str,
    lines: list[Line],
    across: str,
    up: str,
    adjust: Callable[[Axes], None] | None = None,
) -> Chart:
    lines = [line for line in lines if any(y is not None for _, y in line.points)]
    with mpl.rc_context({"svg.fonttype": "none", "font.size": 9}):
        figure = Figure(figsize=(4.6, 2.5))
        axes = figure.add_axes((0.135, 0.18, 0.83, 0.78))
        for line in lines:
            axes.plot(
                [x for x, _ in line.points],
                [math.nan if y is None else y for _, y in line.points],
                color=line.colour,
                linestyle="none" if line.style == "dots" else line.style,
                linewidth=1.1 if line.style == "dashed" else 1.8,
                marker="o" if line.style == "dots" or across == "requests a second" else "",
                markersize=4,
            )
        _scale(axes, [y for line in lines for _, y in line.points if y is not None], up)
        _style(axes, across, up)
        if adjust:
            adjust(axes)
        drawn = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn, format="svg", transparent=True, metadata=no_metadata)
    svg = drawn.getvalue()
    return Chart(title, lines, Markup(svg[svg.index("<svg") :]))


def _scale(axes: Axes, values: list[float], unit: str) -> None:
    least, most = min(values, default=0), max(values, default=0)
    if unit == "ms" and least > 0 and most > 20 * least:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if most > 300 * least else (1, 3)))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
        if unit != "candidate / base":
            axes.set_ylim(0, most * 1.08 or 1)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=_STEPS, integer=True))


def _style(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, color=_GREY)
    axes.set_ylabel(up, color=_GREY)
    axes.tick_params(colors=_GREY, length=0)
    axes.grid(color=_GREY, alpha=0.2, linewidth=0.7)
    axes.spines[:].set_visible(False)
