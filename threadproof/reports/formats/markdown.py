"""summary.md, for a pull request comment or a CI job's summary."""

import html
import re

from threadproof.reports.formats import tables
from threadproof.reports.results import Check, Results
from threadproof.reports.wording import HEADLINES

_MARKS = {"good": "✅", "bad": "❌", "warn": "⚠️"}
_MAX_FAILURES = 15  # with the cut below, this keeps within a GitHub comment's 65,536 characters
_MAX_QUOTED = 400
_MARKUP = re.compile(r"[\\`*_\[\]|~#$]")
_AUTOLINK = re.compile(r"(@|:(?=//)|\bwww(?=\.))", re.IGNORECASE)


def render(results: Results) -> str:
    verdict = tables.verdict_of(results)
    mark = _MARKS[tables.TONES[verdict.status]]
    parts = [f"## {mark} Threadproof: {HEADLINES[verdict.status]}", f"**{_text(verdict.reason)}**"]
    points = [f"- {_text(reason)}" for reason in verdict.further_reasons]
    points += [f"- Note: {_text(note)}" for note in (*results.notices, *verdict.notes)]
    parts.append("\n".join(points))
    if failures := tables.failures(results):
        parts += ["### Failures", *(_failure(results, c) for c in failures[:_MAX_FAILURES])]
    if len(failures) > _MAX_FAILURES:
        parts.append(f"{len(failures) - _MAX_FAILURES} more are in report.html.")
    parts += [_table(table) for table in tables.summary(results)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str) -> str:
    """Text that can't become markup, a link or a mention."""
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
    return _AUTOLINK.sub("\\1\N{WORD JOINER}", escaped)


def _in_html(text: str) -> str:
    # A blank line would end the HTML block, and what follows would be read as Markdown.
    return html.escape(text, quote=False).replace("\n", "&#10;")


def _failure(results: Results, check: Check) -> str:
    where = f" on {check.target}" if len(results.targets) > 1 else ""
    title = f"{tables.check_label(results, check).text}: {check.clause} ({check.level}){where}"
    fields = {"Problem": check.problem, "Expected": check.expected, "Received": check.received}
    quoted = "\n".join(
        f"{name}: {value[:_MAX_QUOTED]}{'…' if value[_MAX_QUOTED:] else ''}"
        for name, value in fields.items()
        if value
    )
    return (
        f"<details><summary><code>{_in_html(title)}</code></summary>"
        f"<p>{_in_html(check.rule)}</p><pre>{_in_html(quoted)}</pre></details>"
    )


def _table(table: tables.Table) -> str:
    alignment = ["---" if index < table.labels else "--:" for index in range(len(table.headers))]
    rows = [table.headers, alignment, *([_cell(cell) for cell in row] for row in table.rows)]
    return f"### {_text(table.title)}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: tables.Cell) -> str:
    mark = _MARKS.get(cell.tone) if cell.is_outcome else None
    return f"{mark} {_text(cell.text)}" if mark else _text(cell.text)
