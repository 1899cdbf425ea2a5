import os
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from threadproof.harness.databases.storage import Address
from threadproof.harness.probes.files import files_holding
from threadproof.harness.probes.store import Store
from threadproof.harness.probes.tap import Tap, Traffic


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)


@pytest.fixture
def tap():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as echo:
        threading.Thread(target=echo.serve_forever, args=[0.01]).start()
        with Tap(*echo.server_address) as tap:
            yield tap
        echo.shutdown()


def connect(tap):
    return socket.create_connection(("127.0.0.1", tap.port), timeout=20)


def ask(connection, data=b"ping"):
    connection.sendall(data)
    return connection.recv(100)


def assert_silent(connection):
    connection.settimeout(0.2)
    with pytest.raises(TimeoutError):
        ask(connection)
    connection.settimeout(20)


def test_the_tap_counts_and_overhears(tap):
    with connect(tap) as connection:
        ask(connection, b"before")
        earlier = tap.traffic()
        with tap.overhearing() as heard:
            assert [ask(connection, b"ab") for _ in range(3)] == [b"ab"] * 3
    assert tap.traffic() - earlier == Traffic(0, 3, 6)
    assert (tap.traffic().connections, heard) == (1, b"ababab")


def test_the_tap_relays_a_large_body_unchanged(tap):
    body = os.urandom(5_000_000)
    with connect(tap) as connection, connection.makefile("rb") as answers:
        threading.Thread(target=connection.sendall, args=[body]).start()
        assert answers.read(len(body)) == body


def test_the_tap_delays_and_stalls(tap):
    with connect(tap) as connection:
        tap.delay, started = 0.1, time.monotonic()
        ask(connection)
        assert time.monotonic() - started >= 0.1
        with tap.stalled():
            assert_silent(connection)
        assert connection.recv(100) == b"ping"


def test_new_connections_work_after_silence_cut_and_downtime(tap):
    with connect(tap) as connection:
        ask(connection)
        tap.silence()
        assert_silent(connection)
        tap.cut()
        assert connection.recv(100) == b""
    with tap.down(), connect(tap) as connection:
        assert connection.recv(100) == b""
    with connect(tap) as connection:
        assert ask(connection) == b"ping"


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def stores(request, fresh_database, tmp_path):
    place = tmp_path / "my data?.sqlite"
    place.touch()
    if request.param != "sqlite":
        place = Address.parse(fresh_database(request.param))
    business, checkpoints = (Store(place, ["checkpoint*"], holds) for holds in (False, True))
    blob, mark = ("bytea", "%s") if request.param == "postgres" else ("blob", "%s")
    mark = "?" if request.param == "sqlite" else mark
    with business.cursor() as cursor:
        cursor.execute("CREATE TABLE notes (id int, body text, extra json)")
        cursor.execute(f"CREATE TABLE checkpoints (data {blob})")
        cursor.execute("""INSERT INTO notes VALUES (1, 'a café here', '{"a": "in-json"}')""")
        cursor.execute("INSERT INTO notes VALUES (2, NULL, NULL)")
        cursor.execute(f"INSERT INTO checkpoints VALUES ({mark})", [b"\x00\xffin-bytes\x00"])
    return business, checkpoints


def test_words_are_found_in_text_json_and_bytes(stores):
    business, checkpoints = stores
    assert business.row_counts() == {"notes": 2}
    assert business.tables_holding("café") == business.tables_holding("in-json") == ["notes"]
    assert checkpoints.tables_holding("in-bytes") == ["checkpoints"]
    for absent in ("in-bytes", "%", "' OR 1=1 --"):
        assert business.tables_holding(absent) == []


def test_a_lock_holds_writes_back_until_it_ends(stores):
    business, checkpoints = stores

    def empty_it():
        with checkpoints.cursor() as cursor:
            cursor.execute("DELETE FROM checkpoints")

    with ThreadPoolExecutor() as threads:
        with checkpoints.locked():
            write = threads.submit(empty_it)
            assert not wait([write], timeout=0.3).done
            if business.kind != "sqlite":
                assert business.row_counts() == {"notes": 2}
        write.result()
    assert checkpoints.row_counts() == {"checkpoints": 0}


def test_a_word_is_found_across_a_read_boundary(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/wal").write_bytes(bytes(2**20 - 3) + b"needle")
    (tmp_path / "other").write_bytes(b"needl")
    assert files_holding("needle", [tmp_path]) == [tmp_path / "deep/wal"]
