"""Locust's master and workers, and what is left when a process is lost."""

import os

import pytest

from tests.scenarios.conftest import SMALL
from tests.scenarios.rig import command, generators, measured, once_measuring, target_file, tell
from threadproof.harness.lifetime import free_port
from threadproof.reports.recording import recording
from threadproof.reports.verdict import decide
from threadproof.scenarios.runner import LoadSession


def verdict_on(load, folder):
    with recording("load", folder / "report") as run:
        run.folder = folder
        run.add_load(load)
        return decide(run.results)


def test_two_workers_give_the_same_counts_as_one_process(server, tmp_path):
    counts = []
    for workers in (1, 2):
        with LoadSession(server, tmp_path, workload=SMALL, workers=workers, quiet=True) as session:
            load = session.run("mixed", rate=101, seconds=1, warmup=0.1)
            closed = session.run("create", clients=3, seconds=0.1, warmup=0)
        counts.append({name: (m.count, m.errors) for name, m in measured(load, tmp_path).items()})
        assert (load.generator["workers"], closed.generator["most_open"]) == (workers, 3)
        assert tell(server)["threads"] == 0

    assert counts[0] == counts[1]
    assert counts[0]["first_token"] == (31, 0)


@pytest.mark.parametrize(("workers", "role"), [(2, "worker"), (1, "alone")])
def test_a_lost_process_keeps_its_samples_and_gives_no_pass(server, tmp_path, workers, role):
    with (
        LoadSession(server, tmp_path, workers=workers, quiet=True) as session,
        once_measuring(tmp_path / "samples", lambda: generators(role)[-1].kill()),
    ):
        load = session.run("create", rate=50, seconds=3, warmup=0)

    assert 5 <= measured(load, tmp_path)["create"].count < 150
    assert "went missing" in load.doubts[0]
    assert verdict_on(load, tmp_path).status == "inconclusive"
    assert tell(server)["threads"] == 0


def test_a_dying_server_keeps_the_samples_and_fails(server, tmp_path, capsys):
    with (
        LoadSession(server, tmp_path, quiet=True) as session,
        once_measuring(tmp_path, server.server.kill),
    ):
        load = session.run("create", rate=50, seconds=600, warmup=0)

    creates = measured(load, tmp_path)["create"]
    assert creates.errors > 0
    assert creates.count - creates.errors >= 5
    assert verdict_on(load, tmp_path).status == "fail"
    assert "may be left on the server" in capsys.readouterr().err


def test_a_remote_worker_needs_the_masters_key(server, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    right, wrong = (os.environ | {"THREADPROOF_WORKER_KEY": key} for key in ("right", "wrong"))
    load = ["load", target_file(tmp_path, server.url), "--scenario=create", "--seconds=0.2"]
    with command(*load, "--listen", address, "--out", tmp_path / "out", env=right) as master:
        try:
            with command("worker", address, env=wrong) as stranger:
                assert "different THREADPROOF_WORKER_KEY" in stranger.communicate(timeout=60)[0]
            with command("worker", address, env=right) as worker:
                said = master.communicate(timeout=60)[0]
                assert worker.wait(30) == 0
        finally:
            master.kill()

    assert master.returncode in (0, 3), said  # 3 on a machine too busy to keep time
    assert tell(server)["creates"] == 60
