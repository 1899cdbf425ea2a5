"""The pytest entry point. Without --threadproof it imports nothing more and starts nothing."""

import random
from contextlib import ExitStack
from pathlib import Path

import pytest

from threadproof.errors import ThreadproofError
from threadproof.harness.clauses import clause_of, require_known, select

REFERENCE = "reference"
PLUGIN = "threadproof-fixtures"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("threadproof")
    group.addoption(
        "--threadproof",
        metavar="TARGET",
        help=f"run clauses against this target file, or against `{REFERENCE}`",
    )
    group.addoption(
        "--threadproof-suites", action="store_true", help="also run the target's packaged suites"
    )
    group.addoption("--threadproof-seed", type=int, help="repeat an earlier run's random choices")


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if not (named := config.getoption("--threadproof")):
        if config.getoption("--threadproof-suites"):
            raise pytest.UsageError("--threadproof-suites needs --threadproof=TARGET")
        return

    from threadproof.harness.check import Session
    from threadproof.harness.deployment import deploy
    from threadproof.harness.fixtures import Fixtures
    from threadproof.harness.target import targets_for

    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        [target] = targets_for(None if named == REFERENCE else Path(named), None)
        deployment = stack.enter_context(deploy(target, taps=True))
    except ThreadproofError as error:
        raise pytest.UsageError(f"threadproof: {error}") from None
    given = config.getoption("--threadproof-seed")
    seed = random.randrange(1_000_000) if given is None else given
    config.pluginmanager.register(Fixtures(Session(target, deployment, seed)), PLUGIN)
    if config.getoption("--threadproof-suites"):
        config.args += [known.node for known in select(target.profiles)]


@pytest.hookimpl(tryfirst=True)  # before -k and -m, which may hide a known failure's clause
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    clauses = {item: c for item in items if (c := clause_of(getattr(item, "function", None)))}
    if fixtures := config.pluginmanager.get_plugin(PLUGIN):
        try:
            require_known(fixtures.session.target.known_failures, clauses.values())
        except ThreadproofError as error:
            raise pytest.UsageError(f"threadproof: {error}") from None
    else:
        for item in clauses:
            item.add_marker(pytest.mark.skip(reason="needs --threadproof=TARGET"))


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    fixtures = config.pluginmanager.get_plugin(PLUGIN)
    if fixtures and (notice := fixtures.session.notice()):
        terminalreporter.line(notice, yellow=True)
