"""The pytest plugin, in a team's own test run."""

import subprocess
import sys

import pytest

OWN_CHECKS = """
from threadproof.harness.clauses import clause

@clause("ours.title", "A title is kept.")
async def test_title(alice, secret):
    thread = await alice.create_thread(metadata={"title": secret})
    assert (await alice.get(thread))["metadata"]["title"] == secret

@clause("ours.wrong", "A rule that the server does not follow.")
async def test_wrong(alice):
    await alice.create_thread()
    assert await alice.count() == 2, alice.credentials

def test_unrelated():
    pass
"""


@pytest.fixture
def run_pytest(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p no:asyncio\n")
    (tmp_path / "test_ours.py").write_text(OWN_CHECKS)

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


def test_it_is_inert_unless_asked(run_pytest):
    assert "1 passed, 2 skipped" in run_pytest()


def test_own_checks_run_on_the_fixtures(run_pytest, target_file, running_reference):
    output = run_pytest(f"--threadproof={target_file()}")

    assert "1 failed, 2 passed" in output
    assert "$ALICE_AUTHORIZATION" in output
    assert not any(secret in output for secret in running_reference.secrets)


def test_the_suites_run_beside_own_checks_and_known_failures(run_pytest, target_file):
    target = target_file('known_failures = ["ours.wrong"]', users=1)
    chosen = "test_ours or test_never_run or test_smuggled_reads"

    output = run_pytest(f"--threadproof={target}", "--threadproof-suites", "-k", chosen)

    assert "3 passed, 1 skipped" in output
    assert "1 xfailed" in output
