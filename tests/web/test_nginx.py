"""The suites through real nginx, on the example's configuration with only its ports changed."""

import grp
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from threadproof.harness.check import Session
from threadproof.harness.clauses import select
from threadproof.harness.conda import conda_bin
from threadproof.harness.deployment import deploy
from threadproof.harness.lifetime import Cleanup, Process, free_port
from threadproof.harness.runner import run_clauses
from threadproof.harness.target import reference_target

pytestmark = pytest.mark.long

EXAMPLE = Path(__file__).parents[2] / "examples" / "nginx.conf"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    with deploy(reference_target(), taps=True) as behind, Cleanup() as cleanup:
        address = f"127.0.0.1:{free_port()}"
        upstream = urlsplit(behind.url).netloc
        config = EXAMPLE.read_text()
        for old, new in (("127.0.0.1:8000", upstream), ("127.0.0.1:8080", address)):
            assert config.count(old) == 1
            config = config.replace(old, new)
        (folder / "nginx.conf").write_text(config)

        command = [conda_bin("nginx=1.31") / "nginx", "-p", folder, "-e", "stderr"]
        command += ["-c", folder / "nginx.conf"]
        if os.geteuid() == 0:  # this build's default group, `nobody`, is missing on Debian
            command += ["-g", f"user nobody {grp.getgrgid(65534).gr_name};"]
        wait_for(Process(cleanup, command, log=folder / "stderr.log"), f"http://{address}/ok")
        # The gateway's own files are searched for a guest's words too.
        deployment = replace(behind, url=f"http://{address}", logs=[*behind.logs, folder])
        deployment.sign_in()
        yield deployment


def wait_for(nginx, url):
    for _ in range(300):
        assert nginx.exit_code is None, nginx.output()
        with suppress(httpx.ConnectError):
            assert httpx.get(url, trust_env=False).headers["server"] == "nginx"
            return
        time.sleep(0.1)
    pytest.fail("nginx did not start")


def shortfalls(deployment, clauses):
    session = Session(deployment.target, deployment, 1)
    run_clauses(session, clauses)
    return {check.clause: check for check in session.checks if check.outcome != "pass"}


@pytest.mark.parametrize("profile", ["core", "guests"])
def test_the_suite_passes(gateway, profile):
    clauses = select([profile])
    assert clauses
    for name, check in shortfalls(gateway, clauses).items():
        assert check.outcome in ("unsupported", "not-observable"), f"{name}: {check.message}"
        # A refusal is an excuse only if it is the server's own, and not the gateway's.
        direct = shortfalls(replace(gateway, url=gateway.server.url), select([profile], [name]))
        assert name in direct, f"{name} passes only without nginx: {check.message}"
