"""Reading saved runs, and putting several side by side."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from threadproof.errors import InputError
from threadproof.reports.results import FORMAT, Benchmark, Environment, Results, Run, Subject
from threadproof.reports.verdict import Finding, decide, from_findings
from threadproof.reports.wording import counted, offered

_BY_TARGET = ("checks", "dialects", "loads", "measurements", "budgets", "capacities", "drifts")


def read(path: Path) -> Results:
    """A run's folder, its results.json, or a file from pytest's --benchmark-json."""
    file = path / "results.json" if path.is_dir() else path
    name = file.resolve().parent.name if file.name == "results.json" else file.stem
    try:
        saved = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read {file}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON: {error}.") from error
    if not isinstance(saved, dict) or not saved.keys() & {"format", "machine_info"}:
        raise InputError(f"{file} holds neither Threadproof's nor pytest-benchmark's results.")
    if saved.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"{file} is in format {saved['format']!r}, and this Threadproof reads format {FORMAT}."
        )
    try:
        results = Results.model_validate(saved) if "format" in saved else _benchmarks(saved, name)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"{file} is damaged at {where}: {problem['msg']}.") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is not as pytest-benchmark writes it: {error!r}.") from error
    results.run.name = name
    return results


def _benchmarks(saved: dict[str, Any], name: str) -> Results:
    machine = saved["machine_info"]
    environment = Environment(
        machine={"processor": machine.get("cpu", {}).get("brand_raw", "unknown")},
        versions={"python": machine["python_version"], "pytest-benchmark": saved["version"]},
    )
    benchmarks = [
        Benchmark(
            name=entry["name"],
            group=entry["group"] or "",
            source=name,
            median_us=entry["stats"]["median"] * 1e6,
            iqr_us=entry["stats"]["iqr"] * 1e6,
            rounds=entry["stats"]["rounds"],
        )
        for entry in saved["benchmarks"]
    ]
    summary = f"{counted(len(benchmarks), 'microbenchmark')} ran. They are shown, not judged."
    return Results(
        run=Run(command="pytest-benchmark", started=saved["datetime"], environment=environment),
        benchmarks=benchmarks,
        verdict=from_findings([("pass" if benchmarks else "error", summary)], []),
    )


def merge(runs: Sequence[Results], into: Results) -> None:
    """Each run keeps the verdict that it was given, and the gravest leads."""
    _name_runs_apart(runs)
    findings: list[Finding] = []
    notes: list[str] = []
    for run in runs:
        verdict = run.verdict or decide(run)
        prefix = f"{run.run.name}: " if len(runs) > 1 else ""
        reasons = [verdict.reason, *([] if prefix else verdict.further_reasons)]
        findings += [(verdict.status, prefix + reason) for reason in reasons]
        notes += [prefix + note for note in verdict.notes]
    into.verdict = from_findings(findings, notes)

    _name_targets_apart(runs)
    into.targets = list({t.name: t for run in runs for t in run.targets}.values())
    for run in runs:
        into.sources += run.sources or [run.run]
        for load in run.loads:
            load.samples = []  # they stay in the run's own folder
        for field in (*_BY_TARGET, "comparisons", "benchmarks", "notices"):
            getattr(into, field).extend(getattr(run, field))
    into.notices += _incomparable([run for run in runs if run.measurements or run.benchmarks])


def _name_runs_apart(runs: Sequence[Results]) -> None:
    names = [run.run.name for run in runs]
    for number, run in enumerate(runs, 1):
        if names.count(run.run.name) > 1:
            run.run.name = f"{run.run.name} #{number}"


def _name_targets_apart(runs: Sequence[Results]) -> None:
    """Runs of one target stay together while they add to each other, as at several rates."""
    claims: dict[str, list[str]] = defaultdict(list)
    subjects: dict[str, list[Subject]] = defaultdict(list)
    for run in runs:
        named = {record.target for field in _BY_TARGET for record in getattr(run, field)}
        run.targets += [Subject(name=n) for n in sorted(named - {t.name for t in run.targets})]
        for target in run.targets:
            subjects[target.name].append(target)
            claims[target.name] += _claims(run, target.name)
    clashing = {
        name
        for name, alike in subjects.items()
        if not name
        or len(set(claims[name])) < len(claims[name])
        or any(subject != alike[0] for subject in alike)
        or (len(alike) > 1 and "comparison" in claims[name])
    }
    for run in runs:
        renamed = {n: f"{n} [{run.run.name}]" if n else run.run.name for n in clashing}
        for target in run.targets:
            target.name = renamed.get(target.name, target.name)
        for record in (record for field in _BY_TARGET for record in getattr(run, field)):
            record.target = renamed.get(record.target, record.target)
        for comparison in run.comparisons:
            comparison.base = renamed.get(comparison.base, comparison.base)
            comparison.candidate = renamed.get(comparison.candidate, comparison.candidate)


def _claims(run: Results, target: str) -> set[str]:
    """The columns and rows that a run fills for a target."""
    claims = {f"{m.scenario} {offered(m)}" for m in run.measurements if m.target == target}
    claims |= {"checks" for check in run.checks if check.target == target}
    return claims | {"comparison" for _ in run.comparisons}


def _incomparable(runs: Sequence[Results]) -> Iterator[str]:
    if len(runs) < 2:
        return
    seen: dict[str, dict[str, None]] = defaultdict(dict)
    loads: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run in runs:
        for key, value in (run.run.environment.machine | run.run.environment.versions).items():
            seen[key][value] = None
        for m in run.measurements:
            loads[m.scenario][m.target].add(offered(m))
    for key, values in seen.items():
        if len(values) > 1:
            yield f"These runs are not comparable: they differ in {key} ({' and '.join(values)})."
    for scenario, by_target in loads.items():
        if not set.intersection(*by_target.values()):
            rates = " and ".join(sorted(set.union(*by_target.values())))
            yield f"The {scenario} figures are not comparable: the loads differ ({rates})."
    yield (
        "These runs were measured at different times, so a difference between them may be noise. "
        "`threadproof compare` measures two targets in turn, and gives an interval."
    )
