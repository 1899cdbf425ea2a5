"""One command's results, from its empty folder to its saved report and exit code."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import JsonValue

from threadproof.reports.results import Budget, BudgetResult, Load, Measurement, Results, Run


class Recording:
    def __init__(self, folder: Path, run: Run) -> None:
        self.folder = folder
        self.results = Results(run=run)
        self.secrets: set[str] = set()  # removed from every output

    def add_load(
        self, load: Load, budgets: Iterable[Budget] = ()
    ) -> tuple[list[Measurement], list[BudgetResult]]:
        from threadproof.reports.budgets import judge_budgets
        from threadproof.reports.statistics import measure, series_of

        series = series_of(load, self.folder)
        measurements = [measure(load, metric, samples) for metric, samples in series.items()]
        judged = list(judge_budgets(budgets, load, series))
        self.results.loads.append(load)
        self.results.measurements += measurements
        if load.purpose != "capacity":
            self.results.budgets += judged
        return measurements, judged

    def finish(self) -> int:
        (self.folder / "results.json").write_text(self.results.model_dump_json(indent=1))
        for check in self.results.checks:
            if check.outcome != "pass":
                print(check.outcome, check.clause, check.message, file=sys.stdout)
        for m in self.results.measurements:
            print(m.model_dump(exclude={"distribution", "timeline"}))
        return int(
            any(c.blocks for c in self.results.checks)
            or any(m.errors for m in self.results.measurements)
        )


@contextmanager
def recording(
    command: str, out: Path | None, *, seed: int | None = None, **settings: JsonValue
) -> Iterator[Recording]:
    folder = out or Path("threadproof-results", f"{time.strftime('%Y%m%d-%H%M%S')}-{command}")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield Recording(folder, Run(command=command, seed=seed, settings=settings))
    finally:
        with suppress(OSError):
            folder.rmdir()
