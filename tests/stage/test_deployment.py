import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.stage.commands import THREADPROOF, processes_using
from threadproof.errors import InputError
from threadproof.harness.deployment import deploy
from threadproof.harness.fetch import fetch
from threadproof.harness.lifetime import Cleanup, Process, telling_line
from threadproof.harness.target import reference_target, target_from


def test_kill_restart_and_replica_share_their_data(shared_servers):
    with shared_servers(), deploy(reference_target("split"), taps=True) as deployment:
        server, headers = deployment.server, deployment.users[0].headers
        before = deployment.business.tap.traffic()
        body = {"thread_id": "kept", "metadata": {"title": "needle"}}
        assert fetch("POST", f"{server.url}/threads", json=body, headers=headers).ok
        assert (deployment.business.tap.traffic() - before).round_trips > 0
        assert "table tp_threads" in deployment.places_holding("needle")
        assert "thread_create" in server.log.read_text()
        command = " ".join(psutil.Process(server.pid).cmdline())
        assert deployment.redact(command) == command

        server.kill()
        assert not server.running
        server.restart()
        with server.replica() as replica:
            assert replica.url != server.url == deployment.url
            for url in (server.url, replica.url):
                assert fetch("GET", f"{url}/threads/kept", headers=headers).ok
    assert not (server.running or replica.running or server.data.exists())


def test_only_what_is_handed_over_is_probed(running_reference):
    keys, data = {"url": running_reference.url}, running_reference.server.data
    with deploy(target_from(keys)) as deployment:
        assert deployment.places_holding("alice") == []
    probes = {"business": f"sqlite:///{data}/business.sqlite", "files": [str(data)]}
    with deploy(target_from(keys | {"probes": probes})) as deployment:
        assert "table tp_users" in deployment.places_holding("alice")
    for probes in ({"logs": [str(data / "absent")]}, {"business": f"sqlite:///{data}/absent"}):
        mistyped = target_from(keys | {"probes": probes})
        with pytest.raises(InputError, match="does not exist"), deploy(mistyped):
            pass


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_child_that_left_its_group_and_ignores_sigterm_is_ended(tmp_path):
    child = "import os, time; os.setsid(); print('ready', flush=True); time.sleep(300)"
    command = ["sh", "-c", 'trap "" TERM; "$@"; true', "sh", sys.executable, "-c", child]
    with Cleanup() as cleanup:
        process = Process(cleanup, command, log=tmp_path / "log", cwd=tmp_path)
        until(lambda: "ready" in process.output())
        assert not process.stop(signal.SIGTERM, grace=0.1)
    until(lambda: not processes_using(tmp_path))


def test_a_server_under_a_shell_gets_its_time_to_wind_down(tmp_path):
    server = "trap 'sleep 0.3; echo done; exit' TERM; echo ready; while :; do sleep 0.1; done"
    with Cleanup() as cleanup:
        process = Process(cleanup, ["sh", "-c", 'sh -c "$0"; true', server], log=tmp_path / "log")
        until(lambda: "ready" in process.output())
        assert process.stop(signal.SIGTERM, grace=60)
    assert "done" in process.output()


def has_logged(folder, text):
    return any(text in log.read_text() for log in folder.glob("*/logs/*.log"))


MOMENTS = {
    "first folder": lambda folder, _: any(folder.iterdir()),
    "databases starting": lambda folder, _: any(folder.glob("*/data/PG_VERSION")),
    "server starting": lambda folder, _: any(folder.glob("*/logs/*.log")),
    "checking": lambda folder, _: has_logged(folder, "thread_create"),
    "under load": lambda _, run: any(
        "threadproof.scenarios" in " ".join(child.cmdline()) for child in run.children()
    ),
}


@pytest.mark.parametrize(
    ("moment", "stop"),
    [
        ("databases starting", signal.SIGINT),
        pytest.param("checking", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("first folder", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("server starting", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("under load", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("checking", signal.SIGTERM, marks=pytest.mark.long),
        pytest.param("checking", signal.SIGKILL, marks=pytest.mark.long),
    ],
)
def test_an_interrupted_run_leaves_nothing(open_folder, tmp_path, moment, stop):
    command = ["load", "--scenario", "create"] if moment == "under load" else ["verify"]
    with psutil.Popen(
        [*THREADPROOF, *command, "--db", "split"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(open_folder), "THREADPROOF_POSTGRES_URL": ""},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        try:
            until(lambda: run.poll() is not None or MOMENTS[moment](open_folder, run))
            assert run.poll() is None, run.stderr.read()
            started = run.children(recursive=True)
            os.killpg(run.pid, stop)
            time.sleep(0.2)
            run.send_signal(stop)  # people press it twice
            _, errors = run.communicate(timeout=120)
        finally:
            if run.poll() is None:
                run.kill()
    if stop == signal.SIGKILL:
        until(lambda: not any(open_folder.iterdir()))
    assert run.returncode not in (0, 1)
    assert list(open_folder.iterdir()) == [], errors
    until(lambda: not processes_using(open_folder) and not psutil.wait_procs(started, 0)[1])


def test_a_failed_start_is_told_by_its_exception_not_by_the_last_complaint():
    output = (
        "Traceback (most recent call last):\n  File 'graph.py'\nImportError: no module named x\n"
        "[\x1b[31merror\x1b[0m] Application startup failed. Exiting.\n"
    )
    assert telling_line(output) == "ImportError: no module named x"
    assert telling_line(output.splitlines()[-1]) == "[error] Application startup failed. Exiting."
