import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import make_url

from threadproof.errors import InputError
from threadproof.harness.databases.storage import Address
from threadproof.harness.target import load_target, targets_for

ROOT = Path(__file__).parents[2]
URL = 'url = "http://127.0.0.1:8000/api"\n'
CLEAN = URL + '[[users]]\nheaders = { Authorization = "Bearer ${ALICE_TOKEN}" }\n'
STARTED = '[start]\ncommand = "serve --port ${PORT} --db ${DATABASE_URL}"\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("ALICE_TOKEN", "hunter2$${x}\n")

    def read(text):
        (tmp_path / "mine.toml").write_bytes(text.encode())
        return load_target(tmp_path / "mine.toml")

    return read


def test_variables_are_filled_once_and_never_shown(read):
    target = read(CLEAN)
    assert target.users[0].headers == {"Authorization": "Bearer hunter2$${x}"}
    assert "hunter2" not in repr(target)
    assert read(URL + 'assistant = "${UNSET_HERE:-a}$${b}"').assistant == "a${b}"


@pytest.mark.parametrize(
    "text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace('/api"', '/api/ "')]
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (URL + "asistant = 'a'", "unknown key 'asistant'; did you mean 'assistant'?"),
        (URL + "[[users]]\nheader = {}", "users #1: unknown key 'header'"),
        (CLEAN + "probe_graph = true", "'probe_graph' belongs at the top"),
        (CLEAN.replace("ALICE_TOKEN", "UNSET_HERE"), "${UNSET_HERE} is not set"),
        (STARTED + "env = { A = '${UNSET_HERE}' }", "${UNSET_HERE} is not set"),
        (URL + "[[budgets]]\nscenario = 'create'\np99 = 1", "budgets #1.p99 is an unknown key"),
        (URL + "profiles = ['cor']", "profiles #1: should be 'core'"),
        ("assistant = 'a'", "url is missing"),
        ("url = 'localhost:8000'", "must start with http://"),
        ("url = 'http://me:hunter2@localhost'", "must hold no credentials"),
        (URL + "[login]\npath = '@elsewhere.test/'", "login.path: must be a path"),
        (URL + "[[users]]\nusername = 'a'\npassword = 'hunter2'", "need a [login]"),
        (CLEAN + CLEAN.removeprefix(URL), "the same credentials"),
        (URL + "run_input = { text = 'hi' }", "must hold ${MESSAGE}"),
        (URL + STARTED, "${PORT} must be in both"),
        (STARTED + "database = 'oracle'", "'oracle' is not a storage"),
        (URL + "name =\u00a0'a'", "no-break spaces"),
        (URL + "url = 1", "not valid TOML"),
        pytest.param(URL + "a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("#" * 2_000_000, "at most 1 MB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_file(read, text, says):
    with pytest.raises(InputError, match=re.escape(says)) as raised:
        read(text)
    assert "mine.toml" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_known_failures_may_be_listed_quoted_or_dotted(read):
    assert read(URL + "known_failures = ['a.b']").known_failures == {"a.b": ""}
    table = read(URL + "[known_failures]\n'a.b' = 'x'\nc.d.e = 'y'").known_failures
    assert table == {"a.b": "x", "c.d.e": "y"}


def test_run_input_carries_the_message_untouched(read):
    target = read(URL + "run_input = { ask = ['Q: ${MESSAGE}'], depth = 2 }")
    assert target.input('"${HOME}"') == {"ask": ['Q: "${HOME}"'], "depth": 2}


def test_db_gives_one_target_for_each_storage(read, tmp_path):
    assert [target.name for target in targets_for(None, None)] == ["reference on sqlite"]
    read(STARTED)
    storages = [target.start.database for target in targets_for(tmp_path / "mine.toml", "all")]
    assert storages == ["sqlite", "postgres", "mysql", "split"]
    read(CLEAN)
    with pytest.raises(InputError, match="--db needs a"):
        targets_for(tmp_path / "mine.toml", "postgres")


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+asyncpg", " PostgreSQL"])
@pytest.mark.parametrize("password", ["p%40ss%2F%23", "p@ss/#"])
def test_database_urls_as_people_paste_them(scheme, password):
    address = Address.parse(f"{scheme}://me:{password}@db.test/app?sslmode=require\n")
    assert address.url == "postgresql://me:p%40ss%2F%23@db.test:5432/app?sslmode=require"


@settings(derandomize=True, database=None, deadline=None)
@given(user=st.text(min_size=1), password=st.text(min_size=1))
def test_any_credentials_survive_in_a_url(user, password):
    address = Address("mysql", "::1", 3307, user, password, "app")
    assert Address.parse(address.url) == address
    assert (make_url(address.url).username, make_url(address.url).password) == (user, password)


def test_the_examples_and_the_manual_hold_valid_targets(read, monkeypatch):
    texts = [file.read_text() for file in (ROOT / "examples/peers").glob("*.toml")]
    manual = (ROOT / "docs/target-file.md").read_text()
    for part in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        texts.append(part if re.search(r"^url =|^\[start]", part, re.MULTILINE) else URL + part)
    assert len(texts) > 5
    for text in texts:
        for name in set(re.findall(r"\$\{(\w+)}", text)) - {"PATH"}:
            monkeypatch.setenv(name, name)
        read(text)
