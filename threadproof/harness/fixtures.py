"""The fixtures that checks use, and the hook that turns each clause's end into an outcome."""

import secrets
from collections.abc import Generator, Iterator

import pytest

from threadproof.harness.check import Check, Session
from threadproof.harness.clauses import clause_of
from threadproof.harness.client import User
from threadproof.harness.deployment import Deployment
from threadproof.harness.target import Target
from threadproof.reports import results

CHECK = pytest.StashKey[Check]()


class Fixtures:
    """A pytest plugin for one deployed target."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @pytest.fixture
    def check(self, request: pytest.FixtureRequest) -> Iterator[Check]:
        check = request.node.stash[CHECK] = Check(self.session, request.node.name)
        yield check
        check.close()

    @pytest.fixture
    def alice(self, check: Check) -> User:
        return check.account(0, "alice")

    @pytest.fixture
    def bob(self, check: Check) -> User:
        return check.account(1, "bob")

    @pytest.fixture
    def secret(self) -> str:
        """A word that appears nowhere unless a check put it there."""
        return f"word{secrets.token_hex(8)}"

    @pytest.fixture
    def target(self) -> Target:
        return self.session.target

    @pytest.fixture
    def deployment(self) -> Deployment:
        return self.session.deployment

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        clause = clause_of(getattr(item, "function", None))
        error = call.excinfo.value if call.excinfo else None
        if clause and (error or call.when == "call") and not report.skipped:
            self._show(self.session.record(clause, error, item.stash.get(CHECK, None)), report)
        return report

    def _show(self, result: results.Check, report: pytest.TestReport) -> None:
        """Say in pytest's terms what `threadproof check` would say."""
        redact = self.session.deployment.redact
        if result.outcome in ("unsupported", "not-observable"):
            reason = redact(f"{result.outcome}: {result.message}")
            report.outcome, report.longrepr = "skipped", (report.location[0], 0, reason)
        elif result.outcome in ("fail", "known-fail"):
            lines = [f"{result.clause} ({result.level}): {result.rule}", result.message]
            lines += [f"Received: {result.received}"] if result.received else []
            lines += [f"Seed: {self.session.seed}", *(step.curl for step in result.exchanges)]
            report.outcome, report.longrepr = "failed", redact("\n".join(lines))
            if not result.blocks:
                report.outcome = "skipped"
                report.wasxfail = redact(result.message)
