"""`threadproof verify`."""

import typer

from threadproof.cli.options import Db, Out, Seed, TargetFile, chosen_seed


def verify(target: TargetFile = None, db: Db = None, out: Out = None, seed: Seed = None) -> None:
    """Check a server, put it under a short load, and write one report."""
    from threadproof.harness.target import targets_for
    from threadproof.reports.recording import recording
    from threadproof.scenarios import verification

    targets = targets_for(target, db)
    seed = chosen_seed(seed)
    with recording("verify", out, seed=seed) as run:
        for each in targets:
            verification.verify(each, run, seed)
        raise typer.Exit(run.finish())
