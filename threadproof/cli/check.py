"""`threadproof check`."""

from typing import Annotated

import typer

from threadproof.cli.options import Db, Out, Seed, TargetFile, chosen_seed

Clauses = Annotated[
    list[str] | None,
    typer.Option(
        "--clause",
        help="Check only this clause, area (`search`) or glob (`*.delete.*`). May be repeated.",
        show_default=False,
    ),
]


def check(
    target: TargetFile = None,
    db: Db = None,
    out: Out = None,
    clause: Clauses = None,
    seed: Seed = None,
) -> None:
    """Check a server against the clauses of its profiles."""
    from threadproof.harness.runner import run_checks
    from threadproof.harness.target import targets_for
    from threadproof.reports.recording import recording

    targets = targets_for(target, db)
    seed = chosen_seed(seed)
    with recording("check", out, seed=seed) as run:
        for each in targets:
            run_checks(each, run, seed, clause or ())
        raise typer.Exit(run.finish())
