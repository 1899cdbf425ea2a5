"""Starting: on a missing database, beside another replica, or not at all and with the reason."""

import asyncio
import secrets
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import httpx
import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, inspect, select

from tests.reference.clients import PATIENCE, answer, contents, eventually, long, says
from threadproof.errors import DatabaseError, InputError
from threadproof.harness.databases.connection import execute
from threadproof.harness.databases.storage import Address
from threadproof.harness.lifetime import Cleanup, Process, free_port
from threadproof.harness.probe_graph import graph
from threadproof.reference_impl import configuration
from threadproof.reference_impl.app import create_app
from threadproof.reference_impl.business import database, migrations, schema
from threadproof.reference_impl.service import open_service

ADMIN = {"username": "admin", "password": "admin"}
ELSEWHERE = "192.0.2.7"  # reserved for examples, and only ever a label here


@asynccontextmanager
async def started(url, host=None, checkpointer=None, **variables):
    """The whole server but for its socket."""
    environment = {f"THREADPROOF_{name.upper()}": value for name, value in variables.items()}
    loaded = configuration.load(
        database=url, checkpointer=checkpointer, host=host, environment=environment
    )
    async with open_service(loaded.settings, graph) as service:
        yield service


def client_of(service, address="127.0.0.1"):
    transport = httpx.ASGITransport(create_app(service), client=(address, 1))
    return httpx.AsyncClient(transport=transport, base_url="http://reference")


@pytest.fixture
def missing_database(database_server):
    with Cleanup() as cleanup:

        def url_of(kind):
            address, name = database_server(kind).address, f"New-chat_{secrets.token_hex(4)}"
            quoted = f'"{name}" WITH (FORCE)' if kind == "postgres" else f"`{name}`"
            cleanup.callback(execute, address, f"DROP DATABASE IF EXISTS {quoted}")
            return replace(address, name=name).url

        yield url_of


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
async def test_a_missing_database_is_made_and_gets_the_same_pool(missing_database, kind):
    chosen = {"pool_size": "3", "max_overflow": "2", "pool_timeout": "17", "pool_recycle": "99"}
    variables = {f"database__{name}": value for name, value in chosen.items()}
    async with started(missing_database(kind), **variables) as service:
        pool = service.durable.database.pool.engine.pool
        assert (pool.size(), pool._max_overflow, pool.timeout(), pool._recycle) == (3, 2, 17, 99)
        async with client_of(service) as client:
            token = (await client.post("/login", json=ADMIN)).json()["token"]
            turn = await client.post("/chat", json={"message": "hello", "token": token})
        assert answer() in turn.text


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql"])
def test_replicas_start_together_on_nothing(missing_database, tmp_path, kind):
    url = f"sqlite:///{tmp_path}/new/threads.db" if kind == "sqlite" else missing_database(kind)
    ports = [free_port(), free_port()]
    with Cleanup() as cleanup:
        replicas = [
            Process(cleanup, serve_command(url, port), log=tmp_path / f"{port}.log")
            for port in ports
        ]
        client = cleanup.enter_context(httpx.Client(timeout=PATIENCE))
        for replica, port in zip(replicas, ports, strict=True):
            eventually(lambda r=replica: "Serving" in r.output() or r.exit_code, "it has started")
            assert replica.output().count("\n") == 1 and replica.exit_code is None, replica.output()
            client.base_url = f"http://127.0.0.1:{port}"
            eventually(lambda: listens(client), "it listens")
            client.headers["x-api-key"] = client.post("/login", json=ADMIN).json()["token"]
            turn = {"input": says(remember="word"), "if_not_exists": "create"}
            values = client.post("/threads/shared/runs/wait", json=turn).json()
    assert contents(values)[1::2] == [answer(), answer()]


def serve_command(url, port=0):
    return [sys.executable, "-m", "threadproof", "serve", "--port", str(port), "--database", url]


def listens(client):
    with suppress(httpx.ConnectError):
        return client.get("/ok").is_success


@pytest.mark.long
@pytest.mark.parametrize("version", ["5.7", "9.6"])
def test_a_mysql_that_cannot_hold_checkpoints_is_refused(fresh_database, version):
    url = fresh_database(f"mysql:{version}")
    done = subprocess.run(serve_command(url), capture_output=True, text=True, timeout=5 * PATIENCE)

    assert done.returncode == 2
    assert f"MySQL {version} can't hold checkpoints" in done.stderr
    assert len(done.stderr.splitlines()) == 1


async def test_an_unfit_collation_is_refused(fresh_database):
    url = fresh_database("mysql")
    execute(Address.parse(url), "ALTER DATABASE COLLATE utf8mb4_unicode_ci")
    with pytest.raises(InputError, match="utf8mb4_unicode_ci: use utf8mb4_0900_bin"):
        async with started(url):
            pass


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
async def test_a_wrong_password_is_named_and_not_shown(database_server, kind):
    url = replace(database_server(kind).address, password="hunter2", name="chat").url
    with pytest.raises(DatabaseError, match=r"authentication failed|Access denied") as refusal:
        async with started(url):
            pass
    assert "hunter2" not in str(refusal.value)


async def test_a_file_that_is_not_a_database_is_left_alone(tmp_path):
    (file := tmp_path / "notes.txt").write_text(notes := "Buy milk.\n" * 100)
    with pytest.raises(DatabaseError, match="not a database"):
        async with started(f"sqlite:///{file}"):
            pass
    assert file.read_text() == notes


@pytest.mark.parametrize("variables", [{}, {"accounts__admin_password": "admin"}])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", ELSEWHERE])
async def test_the_built_in_password_is_for_loopback_only(fresh_database, host, variables):
    url = fresh_database("sqlite")
    for _ in range(2):  # on a new database, and on one that has the built-in account
        with pytest.raises(InputError, match="THREADPROOF_ACCOUNTS__ADMIN_PASSWORD"):
            async with started(url, host, **variables):
                pass
        async with started(url, "localhost"):
            pass


async def test_a_chosen_password_ends_the_built_in_one(fresh_database):
    url, newcomer = fresh_database("sqlite"), {"username": "ann", "password": "secret"}
    async with started(url) as service, client_of(service, ELSEWHERE) as through_a_gateway:
        assert (await through_a_gateway.post("/login", json=ADMIN)).status_code == 401
        assert (await through_a_gateway.post("/register", json=newcomer)).status_code == 403
        old_token = await service.accounts.login("admin", "admin", "127.0.0.1")

    async with (
        started(url, ELSEWHERE, accounts__admin_password="chosen") as service,
        client_of(service) as client,
    ):
        assert (await client.get("/me", headers={"x-api-key": old_token})).status_code == 401
        assert (await client.post("/login", json=ADMIN)).status_code == 401
        assert (await client.post("/register", json=newcomer)).status_code == 403

    async with (
        started(url, ELSEWHERE, accounts__registration="true") as service,
        client_of(service, ELSEWHERE) as client,
    ):
        assert (await client.post("/login", json={**ADMIN, "password": "chosen"})).is_success
        assert (await client.post("/register", json=newcomer)).is_success


def described(connection):
    """The tables as the database itself reports them, with collations and partial indexes."""
    seen = inspect(connection)
    return {
        table: [
            [repr(column) for column in seen.get_columns(table)],
            seen.get_pk_constraint(table),
            seen.get_table_options(table),
            [
                {**index, "dialect_options": [*map(str, index.get("dialect_options", {}).values())]}
                for index in seen.get_indexes(table)
            ],
        ]
        for table in seen.get_table_names()
        if table != migrations.VERSION_TABLE
    }


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql", long("mysql:5.7")])
async def test_migrations_make_todays_schema(fresh_database, kind):
    found = []
    for make in (migrations.upgrade, schema.tables.create_all):
        settings = configuration.load(database=fresh_database(kind), environment={}).settings
        business = await database.connect(settings.database)
        await business.maintain(make)
        found.append(await business.run(described))
        await business.close()
    assert found[0].keys() == schema.tables.tables.keys()
    assert found[0] == found[1]


def test_head_names_the_last_migration():
    assert ScriptDirectory(migrations.__path__[0]).get_heads() == [migrations.HEAD]


async def test_a_newer_schema_is_refused(fresh_database):
    url = fresh_database("postgres")
    async with started(url):
        execute(Address.parse(url), f"UPDATE {migrations.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(DatabaseError, match="9999, from a newer Threadproof"):
        async with started(url):
            pass


async def test_slow_statements_overflow_the_pool_and_quick_ones_wait(fresh_database, monkeypatch):
    async with started(fresh_database("postgres"), database__pool_size="2") as service:

        async def backends_used(seconds):
            statement = select(func.pg_backend_pid(), func.pg_sleep(seconds))
            calls = [service.durable.database.run(Connection.scalar, statement) for _ in range(4)]
            return set(await asyncio.gather(*calls))

        assert len(await backends_used(1)) == 4
        monkeypatch.setattr("threadproof.reference_impl.pool._SECONDS_BEFORE_OVERFLOW", PATIENCE)
        assert len(await backends_used(0)) <= 2
