"""What `verify` does to one target: its clauses, then a short load."""

from threadproof.errors import TargetError
from threadproof.harness.deployment import deploy
from threadproof.harness.runner import run_checks
from threadproof.harness.target import Target
from threadproof.reports.recording import Recording
from threadproof.reports.results import Load
from threadproof.scenarios.agenda import Item, agenda
from threadproof.scenarios.runner import LoadSession, NotOffered

# At their usual rates, these give enough samples for a p99.
_SECONDS = {"create": 3, "first-token": 10}
_BUDGET_SECONDS = 10


def verify(target: Target, run: Recording, seed: int) -> None:
    items = agenda(target, [*_SECONDS, *(budget.scenario for budget in target.budgets)])
    run_checks(target, run, seed)
    try:
        # Deployed afresh, without the checks' taps, which would add to every latency.
        with deploy(target) as deployment, LoadSession(deployment, run.folder, seed=seed) as load:
            run.secrets.update(deployment.secrets)
            for item in items:
                _measure(load, item, run)
    except TargetError as error:  # what the checks found is still worth a report
        run.results.unfinished.append(f"The load on {target.name} could not run: {error}")


def _measure(session: LoadSession, item: Item, run: Recording) -> None:
    seconds = (
        max(_BUDGET_SECONDS, item.seconds_needed()) if item.budgets else _SECONDS[item.scenario]
    )
    try:
        load = session.run(item.scenario, rate=item.rate, seconds=seconds)
    except NotOffered as reason:  # no fault of the server's, but its budgets stay unjudged
        name, doubts = session.deployment.target.name, [str(reason)]
        load = Load(scenario=item.scenario, target=name, rate=item.rate, seconds=0, doubts=doubts)
    run.add_load(load, item.budgets)
