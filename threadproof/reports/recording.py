"""One command's results, from its empty folder to its saved report and exit code."""

import itertools
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import JsonValue

from threadproof.errors import InputError
from threadproof.reports.environment import this_environment
from threadproof.reports.redaction import cleaned
from threadproof.reports.results import Budget, BudgetResult, Load, Measurement, Results, Run
from threadproof.reports.verdict import decide

DEFAULT_PARENT = Path("threadproof-results")
_OUTPUTS = (
    *("results.json", "report.html", "summary.md", "junit.xml"),
    *("checks.csv", "measurements.csv", "ratios.csv", "samples"),
)


class Recording:
    """Commands fill in `results`, then call `finish`. pandas is imported only once it is needed."""

    def __init__(self, folder: Path, run: Run) -> None:
        self.folder = folder
        self.results = Results(run=run)
        self.secrets: set[str] = set()  # removed from every output
        self._began = time.monotonic()

    def add_load(
        self, load: Load, budgets: Iterable[Budget] = ()
    ) -> tuple[list[Measurement], list[BudgetResult]]:
        """Measure a load's raw samples and judge them. A capacity step's budgets fail nothing."""
        from threadproof.reports.budgets import judge_budgets
        from threadproof.reports.drift import drifts
        from threadproof.reports.statistics import measure, series_of

        series = series_of(load, self.folder)
        measurements = [measure(load, metric, samples) for metric, samples in series.items()]
        judged = list(judge_budgets(budgets, load, series))
        self.results.loads.append(load)
        self.results.measurements += measurements
        if load.purpose != "capacity":
            self.results.budgets += judged
        if load.purpose == "soak" and measurements:
            self.results.drifts += drifts(load, measurements[0])
        return measurements, judged

    def finish(self) -> int:
        """Decide, save every format, print the summary, and give the exit code."""
        from threadproof.reports.formats import junit, markdown, page, spreadsheet, terminal

        self.results.run.seconds = round(time.monotonic() - self._began, 1)
        verdict = self.results.verdict = self.results.verdict or decide(self.results)
        results = cleaned(self.results, self.secrets)
        # First, so that a fault in a renderer can't lose the run.
        self._write("results.json", results.model_dump_json(indent=1) + "\n")
        self._write("summary.md", markdown.render(results))
        self._write("junit.xml", junit.render(results))
        for name, text in spreadsheet.render(results).items():
            self._write(name, text)
        self._write("report.html", page.render(results))
        terminal.show(results, self.folder / "report.html")
        return verdict.exit_code

    def _write(self, name: str, text: str) -> None:
        try:
            with (self.folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"Can't write {self.folder / name}: {error.strerror}.") from error


@contextmanager
def recording(
    command: str, out: Path | None, *, seed: int | None = None, **settings: JsonValue
) -> Iterator[Recording]:
    """Claim the folder before any work is done. If nothing gets saved, none is left behind."""
    wanted = out or DEFAULT_PARENT
    made = [path for path in (wanted, *wanted.parents) if not path.exists()]
    try:
        wanted.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=wanted).close()
        folder = _unused(out) if out else _new_folder(command)
    except OSError as error:
        raise InputError(f"Can't keep results in {wanted}: {error.strerror}.") from error
    run = Run(command=command, seed=seed, settings=settings, environment=this_environment())
    try:
        yield Recording(folder, run)
    finally:
        for path in made if out else [folder, *made]:
            with suppress(OSError):
                path.rmdir()


def _unused(folder: Path) -> Path:
    for name in _OUTPUTS:
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds results ({name}): remove them, or choose another --out."
            )
    return folder


def _new_folder(command: str) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{command}"
    attempts = itertools.count(2)
    folder = DEFAULT_PARENT / stem
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = DEFAULT_PARENT / f"{stem}-{next(attempts)}"
        else:
            return folder
