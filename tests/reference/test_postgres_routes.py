"""One PostgreSQL URL serves migrations and both stores: over TLS, and through PgBouncer."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.reference.clients import answer, contents, eventually, http, says
from threadproof.errors import DatabaseError, TargetError
from threadproof.harness.conda import conda_bin
from threadproof.harness.databases.connection import execute
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Address, Wanted
from threadproof.harness.lifetime import Cleanup, Process, free_port, temporary_folder

pytestmark = pytest.mark.long
NOBODY = 65534


def converse(deployment, number):
    """Touches every table: threads, the index, runs, checkpoints and the store."""
    with http(deployment) as client:
        mark = {"metadata": {"number": number}}
        path = f"/threads/{client.post('/threads', json=mark).json()['thread_id']}"
        asked = says(interrupt=1, remember=f"w{number}", recall=1)
        client.post(f"{path}/runs/wait", json={"input": asked}).raise_for_status()
        values = client.post(f"{path}/runs/wait", json={"command": {"resume": 1}}).json()
        assert contents(values)[-1] == answer() and f"w{number}" in values["recalled"]
        client.patch(path, json={"metadata": {"title": "Done"}}).raise_for_status()
        client.post(f"{path}/copy").raise_for_status()
        assert len(client.post(f"{path}/history").json()) == 3
        assert len(client.post("/threads/search", json={**mark, "title": "done"}).json()) == 2
        client.delete(path).raise_for_status()


def assert_serves(serve, url):
    with serve("sqlite", "--database", url, "--checkpointer", url) as deployment:
        with ThreadPoolExecutor(12) as threads:
            list(threads.map(lambda number: converse(deployment, number), range(48)))
        assert "WARNING" not in deployment.server.log.read_text()


def answers(address):
    with suppress(DatabaseError):
        return execute(address, "SELECT 1")


def test_through_pgbouncer_in_transaction_mode(serve, fresh_database):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "this test needs PgBouncer, such as Debian's package pgbouncer"
    direct = Address.parse(fresh_database("postgres"))
    pooled = replace(direct, port=free_port())
    with Cleanup() as cleanup:
        folder = temporary_folder(cleanup)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{direct.user}" "{direct.password}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={direct.host} port={direct.port}\n"
            f"[pgbouncer]\nlisten_addr = {pooled.host}\nlisten_port = {pooled.port}\n"
            "unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            # Few server connections, taken in turn, so that a client seldom meets one twice.
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        run_as = (NOBODY, NOBODY) if os.geteuid() == 0 else None
        Process(cleanup, [program, "pgbouncer.ini"], log=folder / "log", cwd=folder, run_as=run_as)
        eventually(lambda: answers(pooled), "PgBouncer answers")

        assert_serves(serve, pooled.url)

    assert execute(direct, "SELECT count(*) FROM tp_threads") == [(48,)]


@pytest.fixture(scope="module")
def only_tls():
    """A PostgreSQL that refuses plain connections, and the file of its certificate."""
    with Cleanup() as cleanup:
        (server,) = start_servers(cleanup, Wanted("postgres"))
        data = Path(execute(server.address, "SHOW data_directory")[0][0])
        request = "req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt"
        name = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        command = [conda_bin("postgresql=18") / "openssl", *request.split(), *name.split()]
        subprocess.run(command, cwd=data, check=True, capture_output=True)
        for file in ("server.key", "server.crt"):
            os.chown(data / file, data.stat().st_uid, data.stat().st_gid)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        execute(server.address, "ALTER SYSTEM SET ssl = on")
        execute(server.address, "SELECT pg_reload_conf()")
        plain = replace(server.address, query="sslmode=disable")
        eventually(lambda: not answers(plain), "plain connections are refused")
        yield server.address, data / "server.crt"


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("required", "sslmode=require&channel_binding=require&connect_timeout=10"),
        ("verified", "sslmode=verify-full&sslrootcert={certificate}&application_name=chat"),
    ],
)
def test_over_tls(serve, only_tls, name, query):
    address, certificate = only_tls
    assert_serves(
        serve, replace(address, name=name, query=query.format(certificate=certificate)).url
    )


def test_tls_that_is_required_is_never_dropped(serve, fresh_database):
    url = f"{fresh_database('postgres')}?sslmode=require"
    with pytest.raises(TargetError, match=r"code 2 .*SSL"), serve("sqlite", "--database", url):
        pass
