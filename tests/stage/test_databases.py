import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.stage.commands import threadproof
from threadproof.errors import DatabaseError
from threadproof.harness.databases.connection import execute
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Address, Wanted
from threadproof.harness.lifetime import Cleanup, free_port

DURABLE = {
    "postgres": ("SELECT current_setting('fsync'), current_setting('synchronous_commit')", "on"),
    "mysql": ("SELECT @@innodb_flush_log_at_trx_commit, @@sync_binlog", 1),
}
LIST_DATABASES = {"postgres": "SELECT datname FROM pg_database", "mysql": "SHOW DATABASES"}
OTHER_VERSIONS = ["postgres:15", "mysql:5.7", "mysql:9.6"]


@pytest.mark.parametrize(
    "name",
    ["postgres", "mysql", *(pytest.param(name, marks=pytest.mark.long) for name in OTHER_VERSIONS)],
)
def test_a_server_is_durable_private_and_needs_its_password(database_server, name):
    server = database_server(name)
    address = server.address
    assert server.version.startswith(name.partition(":")[2])
    query, on = DURABLE[address.kind]
    assert execute(address, query) == [(on, on)]
    for password in ("", "wrong"):
        with pytest.raises(DatabaseError, match="password"):
            execute(replace(address, password=password), "SELECT 1")
    if server.source == "from conda-forge":
        children = psutil.Process().children()
        [process] = [child for child in children if str(address.port) in " ".join(child.cmdline())]
        listening = [end.laddr for end in process.net_connections() if end.status == "LISTEN"]
        assert listening == [("127.0.0.1", address.port)]
        assert process.uids().effective != 0


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_given_server_is_left_as_it_was_found(fresh_database, monkeypatch, kind):
    theirs = Address.parse(fresh_database(kind))
    execute(theirs, "CREATE TABLE precious (id int)")
    before = execute(theirs, LIST_DATABASES[kind])
    monkeypatch.setenv(f"THREADPROOF_{kind.upper()}_URL", theirs.url)
    with Cleanup() as cleanup:
        [server] = start_servers(cleanup, Wanted(kind))
        assert server.description.endswith("given by URL")
        execute(server.scratch_database(cleanup), "CREATE TABLE precious (id int)")
        with pytest.raises(DatabaseError, match="1 was asked for"):
            start_servers(cleanup, Wanted(kind, "1"))
    assert execute(theirs, LIST_DATABASES[kind]) == before
    assert execute(theirs, "SELECT * FROM precious") == []


@pytest.mark.parametrize(
    ("db", "env", "says"),
    [
        ("postgres://me:hunter22@127.0.0.1:{port}/app", {}, "can't connect to PostgreSQL"),
        ("mysql:4", {"THREADPROOF_CONDA_CHANNEL": "{empty}"}, "MySQL 4 can't start"),
        ("postgres", {"THREADPROOF_DB_PROVIDER": "containers"}, "no container engine answers"),
    ],
)
def test_a_database_that_cannot_start_gets_one_sentence(tmp_path, db, env, says):
    env = {name: value.format(empty=tmp_path.as_uri()) for name, value in env.items()}
    env |= {"THREADPROOF_CACHE": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/absent"}
    env |= dict.fromkeys((name for name in os.environ if name.endswith("_URL")), "")
    ran = threadproof("check", "--db", db.format(port=free_port()), cwd=tmp_path, **env)
    assert ran.returncode == 2
    [sentence] = [line for line in ran.stderr.splitlines() if not line.startswith("Fetching")]
    assert says in sentence
    assert "hunter22" not in ran.stdout + ran.stderr


@pytest.mark.long
def test_concurrent_processes_fill_an_empty_cache_once(open_folder):
    fetch = "from threadproof.harness.conda import conda_bin; print(conda_bin('zstd'))"
    env = os.environ | {"THREADPROOF_CACHE": str(open_folder / "cache")}

    def run(_):
        command = [sys.executable, "-c", fetch]
        return subprocess.run(command, env=env, capture_output=True, text=True, umask=0o077)

    with ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(run, range(3)))
    assert sum("Fetching" in ran.stderr for ran in runs) == 1
    [programs] = {Path(ran.stdout.strip()) for ran in runs}
    for path in (programs / "zstd", programs, *programs.parents[:3]):
        assert path.stat().st_mode & 0o005 == 0o005
