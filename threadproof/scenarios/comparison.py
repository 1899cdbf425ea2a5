"""Compares a candidate with its base: clauses, database round trips, then timed pairs of blocks."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

from pydantic import BaseModel

from threadproof.errors import InputError, TargetError
from threadproof.harness.databases.storage import Storage
from threadproof.harness.deployment import Deployment, deploy
from threadproof.harness.lifetime import Cleanup
from threadproof.harness.round_trips import RoundTripCounter
from threadproof.harness.runner import run_checks
from threadproof.harness.target import Target
from threadproof.reports import gate
from threadproof.reports.recording import Recording
from threadproof.reports.results import Comparison, RoundTrips, Run
from threadproof.reports.statistics import per_second, series_of
from threadproof.scenarios.agenda import agenda
from threadproof.scenarios.plan import SCENARIOS, Workload
from threadproof.scenarios.runner import LoadSession

_COUNTED_OPERATIONS = 15  # of each kind
_BASE_ATTEMPTS = 3
_PILOT_CLIENTS = 8
_UTILISATION = 0.4  # of what the base can do. Nearer to its limit, queues magnify every hiccup.
_FEWEST_ARRIVALS = 4  # in a block


class Design(BaseModel, frozen=True):
    scenarios: Sequence[str]
    rate: float | None
    clients: int | None
    pairs: int
    seconds: float
    warmup: float
    margin: float
    workload: Workload
    fresh_processes: bool
    checks: bool
    round_trips: bool
    seed: int


def compare(base: Target, candidate: Target, design: Design, run: Recording) -> None:
    if base.start and candidate.start and base.url == candidate.url and "${PORT}" not in base.url:
        raise InputError("Both sides run at once: use ${PORT} in url and in the start command.")
    if base.name == candidate.name:
        base = base.model_copy(update={"name": f"{base.name} (base)"})
        candidate = candidate.model_copy(update={"name": f"{candidate.name} (candidate)"})
    for side in (base, candidate):
        agenda(side, design.scenarios)  # refuses what this side can't run, before any work
    comparison = Comparison(base=base.name, candidate=candidate.name, margin=design.margin)
    run.results.comparisons.append(comparison)
    if design.checks:
        comparison.newly_failing = _newly_failing(base, candidate, design.seed, run)
    if design.round_trips and _can_be_tapped(base) and _can_be_tapped(candidate):
        comparison.round_trips = list(_round_trips(base, candidate))
    elif design.round_trips:
        run.results.notices.append(
            f"Round trips were not counted on {candidate.name}: that needs both sides to be "
            "started by Threadproof on PostgreSQL or MySQL."
        )
    try:
        _time(base, candidate, design, comparison, run)
    except TargetError as error:
        if not (comparison.newly_failing or run.results.loads):
            raise
        run.results.unfinished.append(f"The timing could not be finished: {error}")


def _newly_failing(base: Target, candidate: Target, seed: int, run: Recording) -> list[str]:
    """The base is asked only about what the candidate fails or lacks."""
    run_checks(candidate, run, seed)
    found = [check for check in run.results.checks if check.target == candidate.name]
    failing = {check.clause for check in found if check.blocks and not check.unexpected_pass}
    lacking = {check.clause for check in found if check.outcome == "unsupported"}
    if not failing | lacking:
        return []
    base = base.model_copy(update={"profiles": candidate.profiles})
    run_checks(base, run, seed, sorted(failing | lacking))
    before = {c.clause: c.outcome for c in run.results.checks if c.target == base.name}
    if lost := sorted(clause for clause in lacking if before[clause] == "pass"):
        run.results.notices.append(f"Only {base.name} supports {', '.join(lost)}.")

    new = {clause for clause in failing if before[clause] in ("pass", "unsupported")}
    # A race that both sides lose now and then is not the candidate's doing.
    for _ in range(_BASE_ATTEMPTS - 1):
        if new:
            again = Recording(run.folder, Run())
            run_checks(base, again, seed, sorted(new))
            new -= {c.clause for c in again.results.checks if c.blocks or c.outcome == "known-fail"}
    return sorted(new)


def _can_be_tapped(target: Target) -> bool:
    start = target.start
    return bool(start and start.takes_databases and Storage.parse(start.database).business)


def _round_trips(base: Target, candidate: Target) -> Iterator[RoundTrips]:
    """Counted in deployments of their own, because a tap would slow the timed blocks."""
    print("Counting database round trips", file=sys.stderr)
    with Cleanup() as cleanup:
        deployments = [cleanup.enter_context(deploy(side, taps=True)) for side in (base, candidate)]
        old, new = (cleanup.enter_context(closing(RoundTripCounter(d))) for d in deployments)
        for _ in range(_COUNTED_OPERATIONS):
            old.count_once()
            new.count_once()
    for key, counts in new.counts.items():
        if key in old.counts and any([*counts, *old.counts[key]]):
            yield gate.judge_round_trips(*key, old.counts[key], counts)


def _time(
    base: Target, candidate: Target, design: Design, comparison: Comparison, run: Recording
) -> None:
    by_scenario: dict[str, list[gate.Pair]] = defaultdict(list)
    with Cleanup() as cleanup:
        sessions = []
        for side in (base, candidate):
            deployment = cleanup.enter_context(deploy(side))
            cleanup.callback(run.secrets.update, deployment.secrets)  # the list grows at sign-ins
            if all(known.name != side.name for known in run.results.targets):
                run.results.targets.append(deployment.subject())
            session = LoadSession(
                deployment, run.folder, workload=design.workload, seed=design.seed
            )
            sessions.append(cleanup.enter_context(session))
        for pair in _pairs(sessions, design, run):
            by_scenario[pair[0].load.scenario].append(pair)
            if any(map(_mostly_failed, pair)):
                # The verdict is known, and each further block could wait out its timeouts.
                run.results.notices.append("The timing ended early, as most of a block failed.")
                break
        else:
            statistics = [
                s for pairs in by_scenario.values() for s in gate.paired_statistics(pairs)
            ]
            comparison.ratios = gate.judge_ratios(statistics, design.margin)

    for pairs in by_scenario.values():
        comparison.doubts += gate.doubts_about(pairs)
        for blocks in zip(*pairs, strict=True):
            run.results.measurements += gate.pooled_measurements(blocks)


def _pairs(sessions: Sequence[LoadSession], design: Design, run: Recording) -> Iterator[gate.Pair]:
    for session in sessions:
        for scenario in design.scenarios:
            session.prepare(scenario)
    rates = {
        scenario: None
        if design.clients
        else design.rate or _pilot(sessions[0], scenario, design, run)
        for scenario in design.scenarios
    }
    # Each side goes first equally often, so that an effect of the order cancels out.
    orders = [(0, 1) if number % 2 else (1, 0) for number in range(design.pairs)]
    Random(design.seed).shuffle(orders)
    for number, order in enumerate(orders, start=1):
        print(f"Pair {number} of {design.pairs}", file=sys.stderr)
        if design.fresh_processes:
            with ThreadPoolExecutor() as threads:
                list(threads.map(_restart, [session.deployment for session in sessions]))
        for scenario, rate in rates.items():
            blocks = {side: _block(sessions[side], scenario, rate, design, run) for side in order}
            yield blocks[0], blocks[1]


def _pilot(base: LoadSession, scenario: str, design: Design, run: Recording) -> float:
    """Twice the usual rate, as blocks are short; or less, if that would strain the base."""
    load = base.run(scenario, clients=_PILOT_CLIENTS, seconds=1, warmup=0.5, purpose="block")
    samples = series_of(load, run.folder).get(load.main_metric)
    for name in load.samples:
        (run.folder / name).unlink()
    named = SCENARIOS[scenario]
    [usual] = agenda(base.deployment.target.model_copy(update={"budgets": []}), [scenario])
    wanted = 2 * (usual.rate or named.rate)
    # In a mix, only some of the arrivals give a sample of the main metric.
    share = named.visits.count("first-token") / len(named.visits) or 1
    bearable = _UTILISATION * per_second(samples, load.seconds) / share if samples else 0
    return math.ceil(max(min(wanted, bearable), _FEWEST_ARRIVALS / design.seconds / share))


def _restart(deployment: Deployment) -> None:
    if deployment.server:
        deployment.server.restart()
        deployment.sign_in(register=True)


def _block(
    session: LoadSession, scenario: str, rate: float | None, design: Design, run: Recording
) -> gate.Block:
    load = session.run(
        scenario,
        rate=rate,
        clients=design.clients,
        seconds=design.seconds,
        warmup=design.warmup,
        purpose="block",
    )
    run.results.loads.append(load)
    return gate.Block(load, series_of(load, run.folder))


def _mostly_failed(block: gate.Block) -> bool:
    main = block.series.get(block.load.main_metric)
    return main is not None and 2 * sum(main.error_kinds.values()) > len(main.latencies)
