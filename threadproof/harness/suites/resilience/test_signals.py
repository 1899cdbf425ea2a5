"""The server's process ends in the middle of its work."""

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.suites.experiments import Experiments
from threadproof.harness.suites.restarts import sigkill, sigterm


@clause("resilience.sigterm.writes", "After SIGTERM, every acknowledged write is there.")
async def test_sigterm_writes(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, sigterm, "writes")
    await experiments.judge(check, sigterm, "conversations")


@clause(
    "resilience.sigterm.runs", "After SIGTERM no run stays running, and its thread takes another."
)
async def test_sigterm_runs(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, sigterm, "runs")


@clause("resilience.sigkill.writes", "After SIGKILL, every acknowledged write is there.")
async def test_sigkill_writes(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, sigkill, "writes")
    await experiments.judge(check, sigkill, "conversations")


@clause(
    "resilience.sigkill.runs", "After SIGKILL no run stays running, and its thread takes another."
)
async def test_sigkill_runs(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, sigkill, "runs")
