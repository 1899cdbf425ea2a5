"""CSV files of the checks, measurements and ratios."""

from typing import Any

import pandas as pd

from threadproof.reports.results import Results


def render(results: Results) -> dict[str, str]:
    """File names and their contents. A file that would have no rows is left out."""
    sheets = {
        "checks.csv": [check.model_dump(exclude={"exchanges"}) for check in results.checks],
        "measurements.csv": [
            measurement.model_dump(exclude={"distribution", "timeline", "error_kinds"})
            for measurement in results.measurements
        ],
        "ratios.csv": [
            {"base_target": comparison.base, "candidate_target": comparison.candidate}
            | ratio.model_dump(exclude={"pairs"})
            for comparison in results.comparisons
            for ratio in comparison.ratios
        ],
    }
    return {
        name: pd.DataFrame(rows, dtype=object).map(_never_a_formula).to_csv(index=False)
        for name, rows in sheets.items()
        if rows
    }


def _never_a_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
