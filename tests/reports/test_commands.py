"""`verify` and `compare` from the command line, on real processes."""

import html
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.reports.delayed_server import write_target
from tests.reports.test_text_stays_text import MARKUP, assert_inert
from threadproof.cli import app
from threadproof.errors import InputError
from threadproof.harness.conda import conda_bin
from threadproof.harness.target import load_target

EXAMPLE = Path(__file__).parents[2] / "examples" / "github-actions"
QUICK = "--scenario create --pairs 6 --rate 100 --seconds 0.3 --warmup 0.05 --no-checks"


def threadproof(folder, arguments):
    command = [sys.executable, "-m", "threadproof", *arguments.split(), "--out", "out"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    saved = folder / "out" / "results.json"
    return done, json.loads(saved.read_text()) if saved.exists() else None


def test_compare_catches_a_slower_server(tmp_path):
    # The difference is one that no amount of other work on the machine can hide.
    write_target(tmp_path / "old.toml", create_delay=0)
    write_target(tmp_path / "new.toml", create_delay=0.3)
    done, results = threadproof(tmp_path, f"compare old.toml new.toml {QUICK}")
    assert done.returncode == 1, done.stderr
    assert "The candidate is slower: create p50" in done.stdout

    [comparison] = results["comparisons"]
    ratio = comparison["ratios"][0]
    assert (comparison["base"], comparison["candidate"]) == ("old", "new")
    assert 1.1 < ratio["low"] <= ratio["ratio"] <= ratio["high"]
    assert sorted(load["target"] for load in results["loads"][::2]) == ["new"] * 3 + ["old"] * 3
    assert [(m["target"], m["count"]) for m in results["measurements"]] == [
        ("old", 180),
        ("new", 180),
    ]


def test_compare_spares_a_slow_base_and_stops_at_a_wrong_candidate(tmp_path):
    write_target(tmp_path / "old.toml", serial=0.05)  # it can't make more than 20 a second
    write_target(tmp_path / "new.toml", fault="wrong-id")
    done, results = threadproof(tmp_path, "compare old.toml new.toml --scenario create --no-checks")
    assert done.returncode == 1, done.stderr
    assert "on new (wrong-answer)" in results["verdict"]["reason"]
    [first, second] = results["loads"]
    assert first["rate"] == second["rate"] < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reference missing.toml", "missing.toml"),
        ("reference reference --scenario creat", "There is no scenario 'creat'"),
        ("reference reference --rate 5 --clients 2", "not both"),
    ],
)
def test_compare_refuses_bad_input_and_leaves_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        app(["compare", *arguments.split()], standalone_mode=False)
    assert list(tmp_path.iterdir()) == []


class Indiscreet(BaseHTTPRequestHandler):
    """Fails every request, with markup and the caller's credentials in each answer."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        credentials = f"{self.headers['authorization']} {self.headers['cookie']}"
        said = f"{credentials} {html.escape(credentials)} {json.dumps(credentials)} {MARKUP}"
        body = said.encode(errors="surrogatepass")
        self.send_response(204 if self.command == "DELETE" else 500)
        self.send_header("content-length", 0 if self.command == "DELETE" else len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "DELETE" else body)

    do_GET = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass  # a check may hang up at any moment


def test_verify_keeps_planted_secrets_and_markup_out_of_every_output(tmp_path, monkeypatch):
    monkeypatch.setenv("ALICE_TOKEN", "alices-bearer-4711")
    with Server(("127.0.0.1", 0), Indiscreet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / "target.toml").write_text(f"""
            name = "=planted <img src=x> [/bold] | [a](b)"
            url = "http://127.0.0.1:{server.server_port}"
            probe_graph = true
            [[users]]
            headers = {{ Authorization = "Bearer ${{ALICE_TOKEN}}" }}
            [[users]]
            headers = {{ Cookie = "session=bobs&cookie-0815" }}
        """)
        try:
            done, results = threadproof(tmp_path, "verify target.toml")
        finally:
            server.shutdown()
    assert done.returncode == 1, done.stderr
    assert "[redacted]" in done.stdout
    assert_inert(tmp_path / "out", done.stdout + done.stderr, ["bearer-4711", "cookie-0815"])
    assert results["checks"]
    assert {("create", "create"), ("first-token", "first_token")} <= {
        (m["scenario"], m["metric"]) for m in results["measurements"] if m["errors"]
    }


def test_the_example_workflow_passes_actionlint():
    tools = conda_bin("actionlint", "shellcheck")
    lint = [tools / "actionlint", "-shellcheck", tools / "shellcheck", EXAMPLE / "gate.yml"]
    done = subprocess.run(lint, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert load_target(EXAMPLE / "server.toml").start.takes_databases
