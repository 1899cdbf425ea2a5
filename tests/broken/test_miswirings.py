from contextlib import nullcontext

import pytest

from tests.broken.miswirings import MISWIRINGS
from threadproof.harness.check import Session
from threadproof.harness.clauses import select
from threadproof.harness.deployment import deploy
from threadproof.harness.runner import run_clauses
from threadproof.harness.target import reference_target


def target_for(name, root):
    miswiring = MISWIRINGS[name]
    target = reference_target(miswiring.storage)
    arguments = target.start.command[target.start.command.index("serve") :]
    command = ["${PYTHON}", "-m", "tests.broken.miswirings", name, *arguments]
    changes = {
        "start": target.start.model_copy(update={"command": command, "cwd": str(root)}),
        "resilience": target.resilience.model_copy(update=miswiring.resilience),
        "timeout": 5,
    }
    return target.model_copy(update=changes)


@pytest.mark.parametrize("name", MISWIRINGS)
def test_a_miswired_server_fails_each_clause_for_its_reason(name, shared_servers, pytestconfig):
    target, failures = target_for(name, pytestconfig.rootpath), MISWIRINGS[name].failures
    databases = nullcontext() if target.start.database == "sqlite" else shared_servers()
    with databases, deploy(target, taps=True) as deployment:
        session = Session(target, deployment, seed=1)
        run_clauses(session, select(target.profiles, failures))
        deployment.sign_in()  # the checks have left it running

    missed = [
        f"{check.clause}: {check.outcome} {check.message} {check.received}"
        for check in session.checks
        if check.outcome != "fail" or failures[check.clause] not in check.message
    ]
    assert missed == []
