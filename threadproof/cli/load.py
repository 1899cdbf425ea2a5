"""`threadproof load` and `threadproof worker`."""

from contextlib import closing
from typing import Annotated, Any

import typer

from threadproof.cli.options import Db, Out, Seed, TargetFile, chosen_seed, number
from threadproof.errors import InputError, ThreadproofError

_LOAD_SECONDS, _SOAK_SECONDS = 10, 600


Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario",
        help="create, first-token, search, search-rare, search-broad, search-none, search-count, "
        "search-deep, history, guests or mixed. May be repeated. By default, those that the "
        "target has budgets for, or else create and first-token.",
        show_default=False,
    ),
]
Rate = Annotated[float | None, number("Load", "Arrivals a second (open loop).", 0.01, 1e6)]
Clients = Annotated[int | None, number("Load", "Clients, in place of a rate.", 1, 10_000)]
Seconds = Annotated[float | None, number("Load", "Measured time: 10, or 600 in a soak.", 0.1, 1e6)]
Warmup = Annotated[float, number("Load", "Seconds of load before measuring.", 0, 3600)]
Soak = Annotated[bool, typer.Option("--soak", help="Report drift in latency, errors and memory.")]
FindCapacity = Annotated[
    bool, typer.Option("--capacity", help="Search for the highest rate that meets the budgets.")
]
MaxRate = Annotated[float, number("Load", "Where a capacity search stops.", 0.01, 1e6)]
Threads = Annotated[int, number("Data", "Threads seeded for searches.", 100, 10_000_000)]
HistoryTurns = Annotated[int, number("Data", "Turns in a seeded conversation.", 1, 5000)]
Turns = Annotated[int, number("Data", "Turns in a first-token conversation.", 1, 5000)]
Tokens = Annotated[int, number("Data", "Tokens in a scripted answer.", 1, 100_000)]
Delay = Annotated[float, number("Data", "Seconds before a scripted first token.", 0, 3600)]
Pace = Annotated[float, number("Data", "Seconds between scripted tokens.", 0, 60)]
Workers = Annotated[int, number("Workers", "Processes that generate load.", 1, 256)]
Listen = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Wait here for `threadproof worker`s, and start none.",
        rich_help_panel="Workers",
    ),
]


def load(
    target: TargetFile = None,
    scenario: Scenarios = None,
    rate: Rate = None,
    clients: Clients = None,
    seconds: Seconds = None,
    warmup: Warmup = 1,
    soak: Soak = False,
    capacity: FindCapacity = False,
    max_rate: MaxRate = 10_000,
    threads: Threads = 1000,
    history_turns: HistoryTurns = 25,
    turns: Turns = 2,
    tokens: Tokens = 20,
    delay: Delay = 0,
    pace: Pace = 0,
    workers: Workers = 1,
    listen: Listen = None,
    db: Db = None,
    out: Out = None,
    seed: Seed = None,
) -> None:
    """Measure a server under load, and judge it against its budgets."""
    from threadproof.harness.deployment import deploy
    from threadproof.harness.target import targets_for
    from threadproof.reports.recording import recording
    from threadproof.scenarios.agenda import Item, agenda
    from threadproof.scenarios.capacity import find_capacity
    from threadproof.scenarios.plan import Workload
    from threadproof.scenarios.runner import Interrupted, LoadSession

    if rate and clients:
        raise InputError("Give --rate (open loop) or --clients (closed loop), not both.")
    if capacity and (clients or soak):
        raise InputError(
            "--capacity sets the rate itself, so it can't go with --clients or --soak."
        )
    workload = Workload(
        threads=threads,
        history_turns=history_turns,
        turns=turns,
        tokens=tokens,
        delay=delay,
        pace=pace,
    )
    targets = targets_for(target, db)
    agendas = [agenda(each, scenario or (), rate, clients) for each in targets]
    unbudgeted = [item.scenario for items in agendas for item in items if not item.budgets]
    if capacity and unbudgeted:
        raise InputError(f"--capacity needs a budget for {unbudgeted[0]} in the target file.")
    seed = chosen_seed(seed)
    usual = _SOAK_SECONDS if soak else _LOAD_SECONDS
    settings = workload.model_dump() | {"warmup": warmup, "workers": workers}
    address = _address(listen) if listen else None
    options: dict[str, Any] = {
        "workload": workload,
        "seed": seed,
        "workers": workers,
        "listen": address,
    }

    def measure(session: LoadSession, item: Item) -> None:
        if capacity:
            find_capacity(session, run, item, max_rate, seconds or usual, warmup)
            return
        measured = session.run(
            item.scenario,
            rate=item.rate,
            clients=clients,
            seconds=seconds or max(usual, item.seconds_needed()),
            warmup=warmup,
            purpose="soak" if soak else "load",
        )
        run.add_load(measured, item.budgets)

    with recording("load", out, seed=seed, **settings) as run:
        try:
            for each, items in zip(targets, agendas, strict=True):
                with deploy(each) as deployment:
                    run.secrets.update(deployment.secrets)
                    run.results.targets.append(deployment.subject())
                    with LoadSession(deployment, run.folder, **options) as session:
                        for item in items:
                            measure(session, item)
        except Interrupted as interrupted:
            run.add_load(interrupted.load)
            run.finish()
            raise
        except ThreadproofError as error:
            # What was measured is still reported. Its failures may be why the rest could not run.
            if not run.results.loads:
                raise
            run.results.unfinished.append(str(error))
        raise typer.Exit(run.finish())


def worker(
    master: Annotated[str, typer.Argument(metavar="HOST:PORT", help="The master's --listen.")],
) -> None:
    """Generate load for a `threadproof load --listen` on another machine."""
    from threadproof.scenarios.process import Generator
    from threadproof.scenarios.runner import worker_key

    host, port = _address(master)
    with closing(Generator("worker", host, str(port), key=worker_key())) as generator:
        generator.answer()


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f"{text!r} should be a host and a port, such as 10.0.0.5:5557.")
    return host, int(port)
