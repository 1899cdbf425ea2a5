"""Ways to speak to a running reference."""

import time

import httpx
import pytest
from langgraph_sdk import get_client, get_sync_client

from threadproof.harness.script import Script

PATIENCE = 60  # seconds; only a hang takes this long, however busy the machine is


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def says(text="hello", **script):
    """The input that has the probe graph follow this script."""
    return {"messages": [{"role": "user", "content": Script(**script).message(text)}]}


def answer(**script):
    return Script(**script).answer()


def contents(values):
    return [message["content"] for message in values["messages"]]


def http(deployment, headers=None):
    headers = deployment.users[0].headers if headers is None else headers
    return httpx.Client(base_url=deployment.url, headers=headers, timeout=PATIENCE)


def async_http(url, headers=None, **options):
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    return httpx.AsyncClient(
        base_url=url, headers=headers, timeout=PATIENCE, limits=limits, **options
    )


def guest_headers(deployment):
    token = httpx.post(f"{deployment.url}/guest").json()["token"]
    return {"Authorization": f"Bearer {token}"}


def sync_sdk(deployment, headers=None):
    headers = headers or deployment.users[0].headers
    return get_sync_client(url=deployment.url, api_key=None, headers=headers, timeout=PATIENCE)


def async_sdk(deployment, headers=None):
    headers = headers or deployment.users[0].headers
    return get_client(url=deployment.url, api_key=None, headers=headers, timeout=PATIENCE)


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting until {what}"
        time.sleep(0.05)
    return found
