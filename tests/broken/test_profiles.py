"""The profiles beyond core blame no correct server, and claim nothing that they can't see."""

from dataclasses import replace

import pytest

from tests.broken import dialects
from tests.broken.test_dialects import assert_blameless, outcomes
from threadproof.harness.check import Session
from threadproof.harness.clauses import select
from threadproof.harness.runner import run_clauses
from threadproof.harness.suites.filters.traps import WHITESPACE
from threadproof.harness.target_model import PROFILES

NEED_A_PROBE = [
    *("lazy.checkpoint-only", "lazy.timing.log", "lazy.create.store-*", "lazy.business-routes"),
    *("lazy.initialize.waits", "filters.scale.pushed-down", "filters.scale.one-select"),
    *("guests.no-trace", "accounts.stored-hashed", "*.restart.*", "resilience.sig*"),
    *("resilience.database", "resilience.checkpoints-down", "resilience.pools"),
    *("resilience.replicas", "resilience.replay-window"),
]


@pytest.mark.parametrize(
    "dialect",
    [dialects.strict, pytest.param(dialects.roundabout, marks=pytest.mark.long)],
)
def test_a_server_of_another_dialect_that_is_only_a_url(dialect, reference, proxy):
    target, deployment = reference
    proxy.behave(dialect)
    unprobed = {"server": None, "business": None, "checkpoints": None, "files": [], "logs": []}
    resilience = target.resilience.model_copy(update={"replay_seconds": None})
    session = Session(
        target.model_copy(update={"resilience": resilience}),
        replace(deployment, url=proxy.url, **unprobed),
        seed=2,
    )

    run_clauses(session, select(PROFILES[1:]))

    assert_blameless(session, proxy, at_least=55)
    unseen = {id for id, outcome in outcomes(session).items() if outcome == "not-observable"}
    assert unseen == {clause.id for clause in select(PROFILES, NEED_A_PROBE)}


def test_every_whitespace_character_is_tried():
    assert [chr(point) for point in range(0x110000) if not chr(point).strip()] == WHITESPACE
