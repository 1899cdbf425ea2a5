"""The summary that a command prints. The verdict comes last, where the eye ends up."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from threadproof.reports.formats import tables
from threadproof.reports.results import Check, Results
from threadproof.reports.wording import HEADLINES

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "quiet": "dim", "": ""}
_MAX_FAILURES = 20
_MAX_LINE = 400
_LOG_WIDTH = 140


def show(results: Results, report: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # a CI log has no width, and 80 columns would fold the tables
        console.width = _LOG_WIDTH
    failures = [check for check in tables.failures(results) if check.outcome != "known-fail"]
    for check in failures[:_MAX_FAILURES]:
        console.print(_failure(results, check), soft_wrap=True)
    if len(failures) > _MAX_FAILURES:
        console.print(f"\n{len(failures) - _MAX_FAILURES} more are in the report.")
    for table in tables.summary(results):
        console.print(Text(f"\n{_one_line(table.title)}", "bold"))
        console.print(_table(table))

    verdict = tables.verdict_of(results)
    ending = Text("\n")
    for note in (*results.notices, *verdict.notes):
        ending.append("Note: ", "yellow").append(f"{_one_line(note)}\n")
    style = _STYLES[tables.TONES[verdict.status]]
    ending.append(f"{HEADLINES[verdict.status].upper()}: ", f"bold {style}")
    ending.append(_one_line(verdict.reason), "bold")
    for reason in verdict.further_reasons:
        ending.append(f"\n  {_one_line(reason)}")
    ending.append(f"\nReport: {report}")
    console.print(ending, soft_wrap=True)


def _failure(results: Results, check: Check) -> Text:
    label = tables.check_label(results, check)
    where = f" on {check.target}" if len(results.targets) > 1 else ""
    text = Text("\n").append(label.text.upper(), f"bold {_STYLES[label.tone]}")
    text.append(" " + _one_line(f"{check.clause} ({check.level}){where}"), "bold")
    lines = {
        "rule": check.rule,
        "problem": check.problem,
        "expected": check.expected,
        "received": check.received,
    }
    for name, value in lines.items():
        if value:
            text.append(f"\n  {name:<9}", "dim").append(_one_line(value))
    return text


def _one_line(text: str) -> str:
    """A server's text must never start a line, because CI runners obey commands in their logs."""
    flat = " ".join(text.split())
    return flat if len(flat) <= _MAX_LINE else flat[:_MAX_LINE] + "…"


def _table(table: tables.Table) -> RichTable:
    shown = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", padding=(0, 0, 0, 1)
    )
    for index, header in enumerate(table.headers):
        shown.add_column(
            Text(header), justify="left" if index < table.labels else "right", overflow="fold"
        )
    for row in table.rows:
        shown.add_row(*(Text(_one_line(cell.text), _STYLES[cell.tone]) for cell in row))
    return shown
