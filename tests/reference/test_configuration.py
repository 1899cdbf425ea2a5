"""Where settings come from, and what is said when they are wrong."""

import subprocess
import sys
from pathlib import Path

import pytest

from threadproof.errors import InputError
from threadproof.reference_impl import configuration, urls

SAMPLE = Path(__file__).parents[2] / "examples" / "reference.yaml"
POSTGRES = "postgresql://app:hunter2@db.invalid/chat"
MYSQL = "mysql://app:hunter2@db.invalid/chat"


@pytest.fixture
def load(tmp_path):
    def load(text="", environment=None, **flags):
        file = tmp_path / "settings.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return configuration.load(file, environment=environment or {}, **flags)

    return load


@pytest.fixture
def sample_variables(monkeypatch):
    monkeypatch.setenv("MYSQL_DATABASE_URL", MYSQL)
    monkeypatch.setenv("CHECKPOINT_POSTGRES_URL", f"{POSTGRES}?sslpassword=hunter2&sslmode=require")
    monkeypatch.setenv("ADMIN_PASSWORD", "hunter2")


def test_flags_override_the_environment_which_overrides_the_file(load):
    loaded = load(
        "server: {port: 1, host: localhost, share_by: file}",
        {"THREADPROOF_SERVER__PORT": "2", "THREADPROOF_SERVER__SHARE_BY": "environment"},
        port=3,
    )
    server = loaded.settings.server
    assert (server.port, server.share_by, server.host) == (3, "environment", "localhost")
    assert loaded.sources["server.port"] == "--port"
    assert loaded.sources["server.share_by"] == "$THREADPROOF_SERVER__SHARE_BY"
    assert loaded.sources["server.host"].endswith("settings.yaml")


def test_flags_replace_a_files_stores_whole(load, monkeypatch):
    monkeypatch.setenv("ADMIN_PASSWORD", "hunter2")  # the URLs' variables are not needed
    settings = load(SAMPLE.read_text(), database=POSTGRES, checkpointer="memory").settings
    assert (settings.database.url, settings.checkpointer.type) == (POSTGRES, "memory")


@pytest.mark.parametrize(("url", "recycle"), [(POSTGRES, 300), (MYSQL, 1800)])
def test_defaults_follow_the_database(load, url, recycle):
    settings = load(database=url).settings
    assert settings.checkpointer.connection_string == url
    assert settings.database.pool_recycle == recycle


def test_explain_shows_sources_and_no_secret(sample_variables, tmp_path):
    command = ["serve", "--config", str(SAMPLE), "--port", "9", "--explain"]
    done = subprocess.run(
        [sys.executable, "-m", "threadproof", *command],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "hunter2" not in done.stdout
    assert {
        "server.port = 9  (--port)",
        f"database.mysql_url = mysql://app:***@db.invalid/chat  ({SAMPLE})",
        "database.pool_recycle = 1800  (default)",
    } < set(done.stdout.splitlines())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("checkpointer: {type: sqlite, use_postgres: true}", "use_postgres contradicts"),
        (
            f"checkpointer: {{connection_string: '{POSTGRES}', use_postgres: false}}",
            "use_postgres contradicts",
        ),
        (f"checkpointer: {{type: postgres, connection_string: '{MYSQL}'}}", "is a mysql URL"),
        (f"checkpointer: {{type: memory, connection_string: '{MYSQL}'}}", "is a mysql URL"),
        ("checkpointer: {type: postgres}", "connection_string is needed"),
        ("database: {backend: mysql}", "mysql_url is needed"),
        (f"database: {{backend: mysql, mysql_url: '{POSTGRES}'}}", "holds a postgres URL"),
        (f"database: {{postgres_url: '{POSTGRES}'}}", "database.backend is not"),
        (
            f"database: {{backend: opengauss, opengauss_url: '{POSTGRES}'}}",
            "no saver for openGauss",
        ),
        ("database: {backend: mysql, mysql_url: $NOT_SET}", r"settings\.yaml needs .* NOT_SET"),
        ("database: {backend: oracle}", r"database\.backend .*'sqlite'"),
        ("database: {pool_sise: 3}", r"pool_sise \(from .*settings\.yaml\): there is no such"),
        ("databse: {pool_size: 3}", "databse .* there is no such"),
        ("database:\nbackend: mysql", "backend .* must be a section"),
        ("database: {pool_size: 1}\ndatabase: {pool_size: 2}", "line 2: database is repeated"),
        ("database: {pool_size: true}", "pool_size"),
        *((f"database: {{command_timeout: {bad}}}", "command_timeout") for bad in (0, -1)),
        *((f"database: {{pool_timeout: {bad}}}", "pool_timeout") for bad in (".inf", "nan", "on")),
        ("accounts: {admin_password: 'hunter2}", "not valid YAML at line 1"),
        ("- database", "must hold sections"),
        ("server: {share_by: é}".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_wrong_file_is_refused_with_the_reason(load, text, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value)


def test_a_mistyped_variable_is_named(load):
    with pytest.raises(InputError, match="THREADPROOF_DATABASE__POOLSIZE"):
        load(environment={"THREADPROOF_DATABASE__POOLSIZE": "3"})


def test_command_timeout_can_be_switched_off(load):
    from_variable = load(environment={"THREADPROOF_DATABASE__COMMAND_TIMEOUT": "null"})
    assert from_variable.settings.database.command_timeout is None
    assert load("database: {command_timeout: null}").settings.database.command_timeout is None


@pytest.mark.parametrize("typed", ["012345", "1_000", "12:30", "1.10", "0x1F", "no", "2027-01-04"])
def test_a_password_is_what_was_typed(load, typed):
    assert load(f"accounts:\n  admin_password: {typed}").settings.accounts.admin_password == typed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_sample_as_windows_saves_it(load, sample_variables, encoding):
    text = SAMPLE.read_text()
    assert load(text.replace("\n", "\r\n").encode(encoding)).settings == load(text).settings


@pytest.mark.parametrize("folder", ["my data", "what?", "100%20", "a#b", "me@home"])
def test_sqlite_files_are_in_the_data_folder(load, tmp_path, folder):
    settings = load(data=tmp_path / folder).settings
    for url in (settings.database.url, settings.checkpointer.connection_string):
        assert Path(urls.parse(url).database).parent == tmp_path / folder


@pytest.mark.parametrize(
    ("pasted", "kind", "password", "query"),
    [
        ("postgres://app:pw@db.invalid:5432/chat", "postgres", "pw", {}),
        (" postgresql+psycopg://app:p%40w%2F%25@db.invalid/chat\n", "postgres", "p@w/%", {}),
        ("postgresql://app:p#w?/+@db.invalid/chat", "postgres", "p#w?/+", {}),
        ("postgresql+asyncpg://app@db.invalid/chat?ssl=true", "postgres", None, "require"),
        ("postgresql://app:pw@[::1]/chat?sslmode=verify-full", "postgres", "pw", "verify-full"),
        ("mysql+pymysql://app:pw@db.invalid/chat", "mysql", "pw", {}),
    ],
)
def test_pasted_urls(load, pasted, kind, password, query):
    url = urls.parse(load(database=pasted).settings.database.url)
    assert (url.drivername, url.password, url.database) == (kind, password, "chat")
    assert url.query == (query and {"sslmode": query})


@pytest.mark.parametrize(
    ("pasted", "reason"),
    [
        ("postgresql://app:hunter2@x@db.invalid/chat", "%40"),
        ("postgresql://app:x@hunter2/y@db.invalid/chat", "%40"),
        ("postgresql://app:hunter2@db.invalid", "name of a database"),
        ("postgresql://app:hunter2@db.invalid:port/chat", "must look like"),
        ("host=db.invalid password=hunter2", "must look like"),
        ("redis://:hunter2@db.invalid/0", "must look like"),
        ("sqlite:///:memory:", "name of a database or file"),
    ],
)
def test_a_wrong_url_is_refused_without_its_password(load, pasted, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        load(database=pasted)
    assert "hunter2" not in str(refusal.value)
