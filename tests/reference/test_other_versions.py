"""Every clause holds on the oldest and newest database versions too."""

import json
import subprocess
import sys
from collections import Counter

import pytest


@pytest.mark.long
@pytest.mark.parametrize("storage", ["postgres:15", "split:5.7", "split:9.6"])
def test_check_passes(storage, tmp_path):
    command = [sys.executable, "-m", "threadproof", "check", "--db", storage, "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    outcomes = Counter(check["outcome"] for check in results["checks"])
    print(f"{storage}: {dict(outcomes)}")
    assert outcomes["pass"] > 100 and not outcomes["fail"]
