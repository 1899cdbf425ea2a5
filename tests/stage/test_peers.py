"""The example targets start the real peers. Set PEERS to reuse an installation."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from threadproof.harness.deployment import deploy
from threadproof.harness.discovery import discover
from threadproof.harness.target import load_target

EXAMPLES = Path(__file__).parents[2] / "examples/peers"

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    if installed := os.environ.get("PEERS"):
        return installed
    folder = tmp_path_factory.mktemp("peers")
    env = os.environ | {"PYTHON": sys.executable}
    subprocess.run(["sh", EXAMPLES / "install.sh", folder], env=env, check=True)
    return str(folder)


@pytest.mark.parametrize("peer", ["aegra", "langgraph-dev"])
def test_a_peer_starts_and_init_recognises_it(peers, peer, monkeypatch):
    monkeypatch.setenv("PEERS", peers)
    with deploy(load_target(EXAMPLES / f"{peer}.toml"), taps=True) as deployment:
        headers = [f"Authorization: {user.headers['Authorization']}" for user in deployment.users]
        found = discover(deployment.url, headers, None, register=False).keys
        assert (found["assistant"], found["probe_graph"]) == ("agent", True)
        assert found["profiles"] == ["core"]
        assert "users" in discover(deployment.url, [], None, register=False).keys
