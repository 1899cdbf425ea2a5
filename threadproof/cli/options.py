"""Arguments and options that several commands share."""

import math
import random
from pathlib import Path
from typing import Annotated, Any

import typer

TargetFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="[TARGET]",
        help="A target file. Without one, the reference server is started.",
        show_default=False,
    ),
]
Db = Annotated[
    str | None,
    typer.Option(
        help="Storage to start: sqlite, postgres, mysql, split or all. "
        "postgres:15 or split:5.7 names a version.",
        show_default=False,
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(
        help="Folder for the report. By default, a new one under threadproof-results/.",
        show_default=False,
    ),
]
Seed = Annotated[
    int | None,
    typer.Option(min=0, help="Repeat an earlier run's random choices.", show_default=False),
]


def _finite(value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # it would pass any range check
        raise typer.BadParameter("it must be a number.")
    return value


def number(panel: str, help: str, low: float, high: float) -> Any:
    return typer.Option(help=help, min=low, max=high, callback=_finite, rich_help_panel=panel)


def chosen_seed(seed: int | None) -> int:
    return random.randrange(1_000_000) if seed is None else seed
