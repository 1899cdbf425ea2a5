"""Describes a deployment to the load generator."""

import json
import secrets
from dataclasses import replace

from threadproof.harness.deployment import Deployment
from threadproof.harness.script import Script
from threadproof.scenarios.plan import TURN_TAG, Site, Workload

_REAL_MODEL_PATIENCE = 4  # times the target's timeout, for a run whose length no script sets
_QUESTION = "Say hello in one short sentence."


def site_of(deployment: Deployment, workload: Workload) -> Site:
    target = deployment.target
    script = Script(tag=TURN_TAG, tokens=workload.tokens, delay=workload.delay, pace=workload.pace)

    def body(script: Script) -> str:
        return json.dumps(
            {
                "assistant_id": target.assistant,
                "input": target.input(script.message() if target.scripted else _QUESTION),
                "stream_mode": ["messages-tuple", "values"],  # as `useStream` asks
                "on_disconnect": "cancel",
            }
        )

    scripted_timeout = target.timeout + script.delay + script.pace * script.tokens
    return Site(
        url=deployment.url,
        users=[user.headers for user in deployment.users],
        tag=f"load-{secrets.token_hex(8)}",
        timeout=target.timeout,
        run_timeout=scripted_timeout if target.scripted else target.timeout * _REAL_MODEL_PATIENCE,
        run_body=body(script),
        seed_body=body(replace(script, delay=0, pace=0)),
        scripted=target.scripted,
        probe_graph=target.probe_graph,
        workload=workload,
    )
