"""`threadproof report`."""

from pathlib import Path
from typing import Annotated

import typer

from threadproof.cli.options import Out


def report(
    saved: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...",
            help="Folders of saved runs, or files from pytest's --benchmark-json.",
            show_default=False,
        ),
    ],
    out: Out = None,
) -> None:
    """Put saved runs side by side in one report. Exits as the worst of them did."""
    from threadproof.reports.recording import recording
    from threadproof.reports.saved import merge, read

    runs = [read(path) for path in saved]
    with recording("report", out) as run:
        merge(runs, into=run.results)
        raise typer.Exit(run.finish())
