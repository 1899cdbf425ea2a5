"""Writes docs/clauses.md from the clauses: `python -m tests.kit.clause_page`."""

import sys
from itertools import groupby
from pathlib import Path

from threadproof.harness.clauses import SUITES, catalogue

PAGE = Path(__file__).parents[2] / "docs" / "clauses.md"
OPENING = """\
# Clauses

Each rule that `threadproof check` tests, by profile. A failed MUST fails the run; a failed SHOULD
is only shown. The ids are stable: use them with `--clause` and in `known_failures`.
[Checking a server](checking.md) explains the outcomes.

This page is written from the checks by `python -m tests.kit.clause_page`.
"""


def page():
    lines = [OPENING]
    for profile, clauses in groupby(catalogue(), lambda clause: clause.profile):
        about = sys.modules[f"{SUITES}.{profile}"].__doc__ or ""
        lines += [
            f"## {profile}\n",
            f"{about.strip()}\n",
            "| Clause | Level | Rule |",
            "|---|---|---|",
        ]
        for clause in sorted(clauses, key=lambda clause: clause.id):
            rule = clause.rule.replace("|", r"\|")
            lines.append(f"| `{clause.id}` | {clause.level} | {rule} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
