"""openGauss is an optional extra, with a SQLAlchemy pin of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_without_the_extra_the_message_names_it(tmp_path):
    stores = ["--database", "opengauss://app@127.0.0.1:1/chat", "--checkpointer", "memory"]
    command = [sys.executable, "-m", "threadproof", "serve", "--port", "0", *stores]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 2
    assert "`opengauss` extra" in done.stderr


@pytest.mark.long
def test_with_the_extra(tmp_path):
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    constraints = tmp_path / "constraints.txt"
    constraints.write_text("\n".join(pin for pin in pins if not pin.startswith("sqlalchemy==")))
    python = tmp_path / "venv" / "bin" / "python"
    install = ["install", "--quiet", "--no-compile", "--constraint", constraints]
    checks = Path(__file__).with_name("opengauss_checks.py")

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run(
        [python, "-m", "pip", *install, f"{ROOT}[opengauss]", "pytest-asyncio"], check=True
    )
    # The second file shows that the whole server works on that older SQLAlchemy.
    subprocess.run(
        [python, "-m", "pytest", "-q", checks, checks.with_name("test_remote_graph.py")], check=True
    )
