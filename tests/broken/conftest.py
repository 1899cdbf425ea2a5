from dataclasses import replace

import pytest

from tests.broken.proxy import proxy_for
from threadproof.harness.check import Session
from threadproof.harness.deployment import deploy
from threadproof.harness.runner import run_clauses
from threadproof.harness.target import targets_for


@pytest.fixture(scope="package")
def reference():
    [target] = targets_for(None, None)
    with deploy(target, taps=True) as deployment:
        yield target, deployment


@pytest.fixture(scope="package")
def proxy(reference):
    with proxy_for(reference[1].url) as proxy:
        proxy.alice = {name.lower(): value for name, value in reference[1].users[0].headers.items()}
        yield proxy


@pytest.fixture
def check_through(reference, proxy):
    """Run clauses against the reference as a behaviour changes it, and give the Session."""
    target, deployment = reference

    def check(behaviour, clauses, users=None, **settings):
        proxy.behave(behaviour)
        seen = replace(deployment, url=proxy.url, users=deployment.users[:users])
        session = Session(target.model_copy(update=settings), seen, seed=1)
        run_clauses(session, clauses)
        return session

    return check
