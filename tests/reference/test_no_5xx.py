"""Schemathesis sends what it likes to every route in /openapi.json, and none answers with a 5xx."""

import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.reference.clients import PATIENCE, guest_headers, http, long, says


def real_names(client):
    """A thread that is paused in a subgraph after one whole turn, and what belongs to it."""
    thread = client.post("/threads").json()["thread_id"]
    for turn in (says(tokens=1), says(tokens=1, subgraph=1, interrupt=1)):
        client.post(f"/threads/{thread}/runs/wait", json={"input": turn}).raise_for_status()
    return {
        "thread_id": thread,
        "run_id": client.get(f"/threads/{thread}/runs").json()[0]["run_id"],
        "checkpoint_id": client.get(f"/threads/{thread}/state").json()["checkpoint_id"],
        "assistant_id": "agent",
    }


def fuzz(operation, client, examples):
    """Gives the statuses that were seen."""
    names, statuses = real_names(client), set()
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.integers(0, 9))
    def answers(case, roll):
        if roll < 8:  # made-up names would end most requests at the door
            case.path_parameters = {name: names[name] for name in case.path_parameters}
            if isinstance(case.body, dict) and "assistant_id" in case.body:
                case.body["assistant_id"] = "agent"
        headers = {"Authorization": client.headers["authorization"]}
        response = case.call(headers=headers, timeout=PATIENCE)
        assert response.status_code < 500, case.as_curl_command()
        statuses.add(response.status_code)

    answers()
    # Whatever was accepted has not spoilt the thread for later requests.
    for path in ("", "/state?subgraphs=true", "/history?limit=100", "/runs?limit=100"):
        later = client.get(f"/threads/{names['thread_id']}{path}")
        assert later.status_code in (200, 404), f"{path} after {operation.label}"
    return statuses


@pytest.mark.parametrize(
    ("storage", "caller", "examples"),
    [
        ("sqlite", "account", 12),
        long("sqlite", "guest", 40),
        long("postgres", "account", 40),
        long("mysql", "account", 40),
        ("sqlite", "guest", 6),
    ],
)
def test_no_input_gives_a_5xx(serve, storage, caller, examples):
    with serve(storage) as deployment:
        headers = guest_headers(deployment) if caller == "guest" else deployment.admin.headers
        schema = schemathesis.openapi.from_url(f"{deployment.url}/openapi.json")
        schema.config.generation.update(with_security_parameters=False)
        operations = [result.ok() for result in schema.get_all_operations()]
        operations.sort(key=lambda operation: operation.path == "/logout")
        with http(deployment, headers) as client:
            seen = {each.label: fuzz(each, client, examples) for each in operations[:-1]}
            assert client.post(operations[-1].path).is_success
        log = deployment.server.log.read_text()

    assert "Exception in ASGI application" not in log
    never_served = {label for label, statuses in seen.items() if min(statuses) >= 400}
    assert len(seen) > 30
    assert not [label for label in never_served if re.search("/threads|/runs", label)]
