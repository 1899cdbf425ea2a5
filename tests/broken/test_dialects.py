"""The kit must never blame a correct server."""

import httpx
import pytest

from tests.broken import dialects
from threadproof.harness.clauses import select
from threadproof.harness.client.user import RUN_ROUTES

CORE = select(["core"])


def outcomes(session):
    return {check.clause: check.outcome for check in session.checks}


def assert_blameless(session, proxy, at_least):
    blamed = [c for c in session.checks if c.outcome in ("fail", "error")]
    assert not blamed, "\n".join(f"{c.clause}: {c.message} {c.received}" for c in blamed)
    assert proxy.errors == []
    assert session.left_behind == []
    assert list(outcomes(session).values()).count("pass") >= at_least


def test_a_strict_server(check_through, proxy):
    session = check_through(dialects.strict, CORE)

    assert_blameless(session, proxy, at_least=105)
    assert outcomes(session)["metadata.surrogates"] == "unsupported"
    answers = {id: dialect.answer for id, dialect in session.dialects.items()}
    assert answers.items() >= {"stream.end": "no", "stream.crlf": "yes", "ids.any": "no"}.items()


def test_a_minimal_server(check_through, proxy):
    session = check_through(dialects.minimal, CORE)

    assert_blameless(session, proxy, at_least=70)
    assert outcomes(session)["threads.copy.whole"] == "unsupported"


@pytest.mark.long
def test_a_slow_and_roundabout_server(check_through, proxy):
    assert_blameless(check_through(dialects.roundabout, CORE), proxy, at_least=112)


async def counting_runs(call):
    starts_a_run = call.method == "POST" and call.path.endswith(RUN_ROUTES)
    call.memory["runs"] = call.memory.get("runs", 0) + starts_a_run
    return await call.forward()


def test_one_user_and_an_ordinary_graph_on_a_shared_server(check_through, proxy):
    with httpx.Client(base_url=proxy.upstream, headers=proxy.alice, trust_env=False) as client:

        def threads():
            return client.post("/threads/search", json={"limit": 1000}).json()

        for number in range(30):
            client.post("/threads", json={"metadata": {"colour": "red", "topic": number}})
        before = threads()

        session = check_through(counting_runs, CORE, users=1, probe_graph=False)

        assert threads() == before
    assert_blameless(session, proxy, at_least=60)
    assert proxy.memory["runs"] < 200  # each one is a paid call to a real model
    assert {outcome for id, outcome in outcomes(session).items() if "isolation" in id} == {
        "not-observable"
    }
