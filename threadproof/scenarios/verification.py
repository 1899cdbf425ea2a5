"""What `verify` does to one target: its clauses, then a short load."""

from threadproof.errors import TargetError
from threadproof.harness.deployment import deploy
from threadproof.harness.runner import run_checks
from threadproof.harness.target import Target
from threadproof.reports.recording import Recording
from threadproof.scenarios.agenda import agenda
from threadproof.scenarios.runner import LoadSession

# At their usual rates, these give enough samples for a p99.
_SECONDS = {"create": 3, "first-token": 10}
_BUDGET_SECONDS = 10
_REAL_MODEL_RATE = 1  # its turns cost money, and its provider limits their rate


def verify(target: Target, run: Recording, seed: int) -> None:
    items = agenda(target, [*_SECONDS, *(budget.scenario for budget in target.budgets)])
    run_checks(target, run, seed)
    try:
        # Deployed afresh, without the checks' taps, which would add to every latency.
        with deploy(target) as deployment, LoadSession(deployment, run.folder, seed=seed) as load:
            run.secrets.update(deployment.secrets)
            for item in items:
                if item.budgets:
                    rate, seconds = item.rate, max(_BUDGET_SECONDS, item.seconds_needed())
                else:
                    calls_a_model = item.scenario == "first-token" and not target.scripted
                    rate = _REAL_MODEL_RATE if calls_a_model else item.rate
                    seconds = _SECONDS[item.scenario]
                run.add_load(load.run(item.scenario, rate=rate, seconds=seconds), item.budgets)
    except TargetError as error:  # what the checks found is still worth a report
        run.results.unfinished.append(f"The load on {target.name} could not run: {error}")
