"""`threadproof check`, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time

import httpx
import pytest


def start(folder, *arguments, **env):
    return subprocess.Popen(
        [sys.executable, "-m", "threadproof", "check", "--out", "out", *arguments],
        cwd=folder,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def check(folder, *arguments, **env):
    process = start(folder, *arguments, **env)
    output, _ = process.communicate()
    return process.returncode, output


def test_the_users_pytest_settings_change_nothing(target_file, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k nothing\n")
    (tmp_path / "conftest.py").write_text("raise SystemExit(7)\n")
    hostile = {"PYTEST_ADDOPTS": "--collect-only", "PYTEST_PLUGINS": "missing"}

    code, output = check(
        tmp_path, target_file(), "--clause", "threads.ids", "--seed", "5", **hostile
    )

    assert code == 0, output
    assert "seed 5" in output
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [c["outcome"] for c in results["checks"]] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("lines", "users", "clause", "code", "said"),
    [
        ('known_failures = ["state.empty"]', 2, "state.empty", 1, "state.empty"),
        ('known_failures = ["state.emty"]', 2, "state.empty", 2, "did you mean 'state.empty'"),
        ('known_failures = ["state.empty"]\nracy = ["state.empty"]', 2, "state.empty", 0, "PASSED"),
        ("", 2, "nothing", 2, "no clause is called 'nothing'"),
        ("", 1, "isolation.read", 2, "checked"),
        ('assistant = "missing"', 2, "state.turns", 2, "assistant"),
    ],
)
def test_exit_codes(lines, users, clause, code, said, target_file, tmp_path):
    exit_code, output = check(tmp_path, target_file(lines, users), "--clause", clause)

    assert exit_code == code, output
    assert said in output


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_check_removes_its_threads(stop, target_file, tmp_path, running_reference):
    headers = running_reference.users[0].headers
    with httpx.Client(base_url=running_reference.url, headers=headers, trust_env=False) as client:
        before = client.post("/threads/count", json={}).json()
        process = start(tmp_path, target_file(), "--clause", "search.paging", "--clause", "streams")
        while client.post("/threads/count", json={}).json() < before + 5:
            assert process.poll() is None
            time.sleep(0.02)

        process.send_signal(stop)

        output, _ = process.communicate()
        assert process.returncode == 130, output
        assert "Traceback" not in output
        assert client.post("/threads/count", json={}).json() == before
