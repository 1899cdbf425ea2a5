"""Runs the packaged suites against a target, in a pytest run that nothing outside can configure."""

import gc
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest
from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from threadproof.errors import InputError, ThreadproofError
from threadproof.harness.check import Session
from threadproof.harness.clauses import Clause, require_known, select
from threadproof.harness.deployment import deploy
from threadproof.harness.fixtures import Fixtures
from threadproof.harness.preflight import require_a_working_graph
from threadproof.harness.target import Target
from threadproof.reports import results
from threadproof.reports.recording import Recording

SUITES = Path(__file__).parent / "suites"
_UNWANTED_PLUGINS = (
    *("cacheprovider", "capture", "faulthandler", "logging"),
    *("threadexception", "unraisableexception", "warnings"),
)


def run_checks(target: Target, run: Recording, seed: int, patterns: Sequence[str] = ()) -> None:
    """Deploy the target, check it, and add what was found to the recording."""
    require_known(target.known_failures)
    clauses = select(target.profiles, patterns)
    if not clauses:
        raise InputError(f"{target.name} has no profile, so there is nothing to check")
    with deploy(target, taps=True) as deployment:
        run.secrets.update(deployment.secrets)
        session = Session(target, deployment, seed)
        require_a_working_graph(session)
        with _progress(f"{target.name}, seed {seed}", len(clauses)) as session.on_result:
            run_clauses(session, clauses)
        run.secrets.update(deployment.secrets)  # checks may have signed further users in
    if all(known.name != target.name for known in run.results.targets):
        run.results.targets.append(deployment.subject())
    run.results.checks += session.checks
    run.results.dialects += session.dialects.values()
    if notice := session.notice():
        run.results.notices.append(notice)


def run_clauses(session: Session, clauses: Sequence[Clause]) -> None:
    """Run the clauses' checks on a server that is already up. Results go into the session."""
    arguments = [
        *("--config-file", str(SUITES / "pytest.ini"), "--rootdir", str(SUITES)),
        *("--confcutdir", str(SUITES), "--disable-plugin-autoload"),
        *(f"-pno:{name}" for name in _UNWANTED_PLUGINS),
        *(clause.node for clause in clauses),
    ]
    output = io.StringIO()
    gc.freeze()  # what was imported need not be walked by every collection
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(output):
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.delenv("PYTEST_PLUGINS", raising=False)
        status = pytest.main(arguments, plugins=[Fixtures(session)])
    if status == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in output.getvalue():
        raise KeyboardInterrupt
    if {clause.id for clause in clauses} - {check.clause for check in session.checks}:
        raise ThreadproofError(f"the suites stopped early:\n{output.getvalue()}")


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[results.Check], None]]:
    """A live bar on a terminal, and a line for each clause in a log."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn())
    tally: Counter[str] = Counter()
    console.print(f"Checking {title}")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("", total=total)

        def advance(check: results.Check) -> None:
            tally[check.outcome] += 1
            counts = ", ".join(f"{count} {outcome}" for outcome, count in tally.items())
            progress.update(task, advance=1, description=escape(counts))
            if check.outcome in ("fail", "error") or not console.is_terminal:
                console.print(f"[{tally.total():3}/{total}] {check.outcome:14} {check.clause}")

        yield advance
