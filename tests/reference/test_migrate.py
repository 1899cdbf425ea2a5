import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import httpx
import pytest

from threadproof.harness.deployment import deploy
from threadproof.harness.script import Script
from threadproof.harness.target import target_from

MIGRATE = [sys.executable, "-m", "threadproof", "migrate"]
ALICE = {"username": "alice", "password": "a long password"}


@contextmanager
def serving(database, token=None):
    command = ["${PYTHON}", "-m", "threadproof", "serve", "--port", "${PORT}", "--database"]
    with (
        deploy(target_from({"start": {"command": [*command, database]}})) as deployment,
        httpx.Client(base_url=deployment.url, timeout=30) as client,
    ):
        token = token or client.post("/register", json=ALICE).json()["token"]
        client.headers["x-api-key"] = token
        yield client


def migrate(*arguments):
    return subprocess.run([*MIGRATE, *arguments], capture_output=True, text=True)


def say(client, thread, **script):
    turn = {"input": {"messages": [{"type": "human", "content": Script(**script).message()}]}}
    answer = client.post(f"/threads/{thread}/runs/wait", json={**turn, "if_not_exists": "create"})
    return answer.raise_for_status().json()


def everything(client):
    paths = ["", "/runs", "/history?limit=100", "/state?subgraphs=true"]
    found = client.post("/threads/search", json={"metadata": {"size": 2**70}}).json()
    return [found, *(client.get(f"/threads/paused{path}").json() for path in paths)]


def dumps_of(url):
    files = [url.removeprefix("sqlite:///").replace(".sqlite", end) for end in ENDINGS]
    return [rows_of(file) for file in files]


ENDINGS = (".sqlite", "-checkpoints.db")


def rows_of(file):
    with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as connection:
        return list(connection.iterdump())


def test_a_paused_conversation_resumes_after_two_moves(fresh_database):
    sqlite, postgres, mysql = map(fresh_database, ["sqlite", "postgres", "mysql"])
    with serving(sqlite) as client:
        client.post("/threads", json={"thread_id": "paused", "metadata": {"size": 2**70}})
        for turn in range(8):  # more checkpoints than one page holds
            say(client, "paused", tag=f"turn{turn}", remember=f"word{turn}")
        assert "__interrupt__" in say(client, "paused", interrupt=1, subgraph=1, recall=1)
        token, before = client.headers["x-api-key"], everything(client)
    assert len(before[0]) == 1
    assert before[-1]["tasks"][0]["state"]["next"] == ["answer"]
    source = dumps_of(sqlite)

    for move in [(sqlite, postgres), (postgres, mysql)]:
        done = migrate(*move)
        assert done.returncode == 0, done.stderr
        assert "2 users, 1 threads, 9 runs, 28 checkpoints, 8 store items" in done.stdout

    assert dumps_of(sqlite) == source
    with serving(mysql, token) as client:
        assert everything(client) == before
        assert client.post("/login", json=ALICE).status_code == 200
        resumed = client.post(
            "/threads/paused/runs/wait", json={"command": {"resume": "go"}}
        ).json()
    assert resumed["resumed_with"] == "go"
    assert resumed["recalled"] == [f"word{turn}" for turn in range(8)]
    assert len(resumed["messages"]) == 18


def test_a_killed_migration_is_finished_by_running_it_again(fresh_database):
    source, destination = fresh_database("sqlite"), fresh_database("sqlite")
    with serving(source) as client:
        for thread in range(60):
            say(client, thread, tokens=1)
    with serving(destination, token="none"):
        pass  # leaves an admin of its own, which must not count as a conflict

    def copied():
        return sum(row.startswith('INSERT INTO "checkpoints"') for row in dumps_of(destination)[1])

    with subprocess.Popen([*MIGRATE, source, destination]) as first:
        while first.poll() is None and not copied():
            time.sleep(0.005)
        first.send_signal(signal.SIGKILL)
    assert 0 < copied() < 180

    again = migrate(source, destination)
    assert "60 threads, 60 runs, 180 checkpoints" in again.stdout, again.stderr
    assert copied() == 180


def test_another_server_s_data_is_not_overwritten(fresh_database):
    source, destination = fresh_database("sqlite"), fresh_database("sqlite")
    for database in (source, destination):
        with serving(database) as client:
            say(client, "same-id")
    before = dumps_of(destination)

    refused = migrate(source, destination)

    assert refused.returncode == 2
    assert "nothing is overwritten" in refused.stderr
    assert dumps_of(destination) == before


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_mistyped_source_is_named_and_not_created(fresh_database, kind):
    mistyped = fresh_database(kind) + "_typo"
    for _ in range(2):
        refused = migrate(mistyped, fresh_database("sqlite"))
        assert refused.returncode == 2
        assert "_typo" in refused.stderr
