"""`threadproof compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadproof.cli.load import Clients, HistoryTurns, Rate, Threads, Tokens, Turns, Warmup
from threadproof.cli.options import Db, Out, Seed, chosen_seed, number
from threadproof.errors import InputError

if TYPE_CHECKING:
    from threadproof.harness.target import Target

Side = Annotated[
    str,
    typer.Argument(
        help="A target file, or `reference`, or `reference:postgres` and the like.",
        show_default=False,
    ),
]
Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario",
        help="As for `load`. May be repeated. By default, create and first-token.",
        show_default=False,
    ),
]
Pairs = Annotated[int, number("Gate", "Pairs of blocks. More give a narrower interval.", 6, 1000)]
Seconds = Annotated[float, number("Load", "Measured time in each block.", 0.1, 3600)]
Margin = Annotated[float, number("Gate", "The slowdown that is tolerated: 0.1 is 10%.", 0, 1)]
Checks = Annotated[
    bool, typer.Option(help="Fail on a newly failing clause.", rich_help_panel="Gate")
]
RoundTrips = Annotated[
    bool, typer.Option(help="Fail on more database round trips.", rich_help_panel="Gate")
]
KeepProcesses = Annotated[
    bool,
    typer.Option(
        "--keep-processes", help="Do not restart servers between pairs.", rich_help_panel="Gate"
    ),
]


def compare(
    base: Side,
    candidate: Side,
    scenario: Scenarios = None,
    pairs: Pairs = 20,
    margin: Margin = 0.1,
    checks: Checks = True,
    round_trips: RoundTrips = True,
    keep_processes: KeepProcesses = False,
    rate: Rate = None,
    clients: Clients = None,
    seconds: Seconds = 1,
    warmup: Warmup = 0.4,
    threads: Threads = 1000,
    history_turns: HistoryTurns = 25,
    turns: Turns = 1,
    tokens: Tokens = 20,
    db: Db = None,
    out: Out = None,
    seed: Seed = None,
) -> None:
    """Measure two servers in turn, and fail if the candidate is worse than the base."""
    if rate and clients:
        raise InputError("Give --rate (open loop) or --clients (closed loop), not both.")
    bases, candidates = _targets(base, db), _targets(candidate, db)
    if len(bases) != len(candidates):
        raise InputError("Both sides must name the same number of storages.")

    from threadproof.reports.recording import recording
    from threadproof.scenarios import comparison
    from threadproof.scenarios.plan import Workload

    design = comparison.Design(
        scenarios=list(dict.fromkeys(scenario or ["create", "first-token"])),
        rate=rate,
        clients=clients,
        pairs=pairs,
        seconds=seconds,
        warmup=warmup,
        margin=margin,
        workload=Workload(threads=threads, history_turns=history_turns, turns=turns, tokens=tokens),
        fresh_processes=not keep_processes,
        checks=checks,
        round_trips=round_trips,
        seed=chosen_seed(seed),
    )
    settings = design.model_dump(mode="json", exclude={"workload"}) | design.workload.model_dump()
    with recording("compare", out, **settings) as run:
        for sides in zip(bases, candidates, strict=True):
            comparison.compare(*sides, design, run)
        raise typer.Exit(run.finish())


def _targets(side: str, db: str | None) -> list[Target]:
    from threadproof.harness.target import targets_for

    name, _, storage = side.partition(":")
    if name == "reference" and not Path(side).is_file():
        return targets_for(None, storage or db)
    return targets_for(Path(side), db)
