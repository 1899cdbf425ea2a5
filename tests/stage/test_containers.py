"""The container path, on an engine of the test's own. Needs root, dockerd and iproute2."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import closing

import docker
import pytest

from tests.stage.commands import THREADPROOF
from tests.stage.images import build_image
from tests.stage.test_deployment import until
from threadproof.harness.lifetime import Cleanup, Process, temporary_folder

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("dockerd"), reason=__doc__),
]


@pytest.fixture(scope="module")
def engine():
    """A client, and a way to run threadproof in the engine's own network namespace."""
    with Cleanup() as cleanup:
        folder = temporary_folder(cleanup)
        host = f"unix://{folder}/docker.sock"
        (folder / "daemon.json").write_text("{}")
        dockerd = (
            f"dockerd --host {host} --config-file daemon.json --pidfile {folder}/pid "
            f"--data-root {folder}/data --exec-root {folder}/run "
            "--iptables=false --ip-forward=false --ip-masq=false"
        )
        daemon = Process(
            cleanup,
            ["unshare", "--net", "--mount", "sh", "-c", f"ip link set lo up && exec {dockerd}"],
            log=folder / "log",
            cwd=folder,
            last_signal=signal.SIGTERM,
        )
        until(lambda: daemon.exit_code is not None or "API listen on" in daemon.output())
        assert daemon.exit_code is None, daemon.output()
        client = cleanup.enter_context(closing(docker.DockerClient(host, timeout=300)))
        build_image(client, "postgres", "18", folder)
        build_image(client, "mysql", "8.4", folder)

        def start(*arguments, **env):
            own = {name: value for name, value in os.environ.items() if "THREADPROOF" not in name}
            return subprocess.Popen(
                ["nsenter", f"--target={daemon.pid}", "--net", *THREADPROOF, *arguments],
                env=own | {"DOCKER_HOST": host} | env,
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

        yield client, start


def test_verify_passes_with_both_databases_in_containers(engine, tmp_path):
    client, start = engine
    with start("verify", "--db", "split", "--out", tmp_path / "out") as run:
        until(lambda: run.poll() is not None or len(client.api.containers()) == 2)
        ports = [port for container in client.api.containers() for port in container["Ports"]]
        output, _ = run.communicate()
    assert sorted((port["IP"], port["PrivatePort"]) for port in ports) == [
        ("127.0.0.1", 3306),
        ("127.0.0.1", 5432),
    ], output
    assert client.api.containers(all=True) == []
    assert run.returncode == 0, output
    [subject] = json.loads((tmp_path / "out/results.json").read_text())["targets"]
    assert subject["details"]["databases"].count("in a container") == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_container(engine, stop):
    client, start = engine
    with start("verify", "--db", "split") as run:
        until(lambda: client.api.containers(all=True))
        run.send_signal(stop)
        run.communicate()
    if stop == signal.SIGKILL:
        until(lambda: not client.api.containers(all=True))
    assert client.api.containers(all=True) == []


def test_an_image_that_does_not_start_gets_one_sentence(engine):
    client, start = engine
    with start("check", "--db", "postgres", THREADPROOF_POSTGRES_IMAGE="mysql:8.4") as run:
        output, _ = run.communicate()
    [sentence] = output.splitlines()
    assert run.returncode == 2
    assert "can't start" in sentence and "MYSQL_ROOT_PASSWORD" in sentence
    assert client.api.containers(all=True) == []
