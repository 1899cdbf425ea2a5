"""Every answer is checked, so a fast wrong one is an error and a correct dialect is not."""

import datetime
import ipaddress
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.scenarios.conftest import SMALL
from tests.scenarios.rig import STUB, measured, stub, tell, wait_for
from threadproof.errors import TargetError
from threadproof.harness.deployment import Deployment
from threadproof.harness.lifetime import Cleanup, Process, free_port
from threadproof.harness.sign_in import Account
from threadproof.harness.target import target_from
from threadproof.scenarios.plan import SCENARIOS
from threadproof.scenarios.runner import LoadSession, NotOffered

BRIEFLY = {"rate": 20, "seconds": 0.1, "warmup": 0}


def test_every_scenario_gives_its_metrics_on_the_reference(running_reference, tmp_path):
    with LoadSession(running_reference, tmp_path, workload=SMALL, quiet=True) as session:
        for name, scenario in SCENARIOS.items():
            load = session.run(name, rate=50, seconds=len(scenario.visits) / 50, warmup=0)
            assert load.error_examples == {}
            assert set(measured(load, tmp_path)) == set(scenario.metrics)


@pytest.mark.parametrize(
    ("fault", "scenario", "kind"),
    [
        ("wrong-id", "create", "wrong-answer"),
        ("html", "create", "not-json"),
        ("redirect", "create", "http-307"),
        ("not-http", "create", "bad-http"),
        ("hangs-up", "create", "connection"),
        ("endless", "create", "too-large"),
        ("wrong-id", "first-token", "wrong-answer"),
        ("no-token", "first-token", "no-token"),
        ("drops-token", "first-token", "wrong-answer"),
        ("run-fails", "first-token", "run-failed"),
        ("bad-event", "first-token", "bad-event"),
        ("cut", "first-token", "connection"),
        ("drops-filter", "search-rare", "wrong-answer"),
        ("drops-filter", "search-broad", "wrong-answer"),
        ("drops-filter", "search-count", "wrong-answer"),
        ("drops-offset", "search-deep", "wrong-answer"),
        ("stale", "history", "wrong-answer"),
    ],
)
def test_a_wrong_answer_is_an_error_and_gives_no_percentile(session, folder, fault, scenario, kind):
    session.prepare(scenario)
    tell(session.deployment, fault=fault)
    load = session.run(scenario, **BRIEFLY)

    main = measured(load, folder)[load.metric]
    assert (main.error_kinds, main.p50_ms) == ({kind: 2}, None)
    assert kind in load.error_examples


def test_silence_is_a_timeout_even_if_it_began_in_warm_up(tmp_path):
    with stub(timeout=0.5) as server, LoadSession(server, tmp_path, quiet=True) as session:
        tell(server, fault="never-ends")
        streams = session.run("first-token", **BRIEFLY)
        tell(server, fault="silent")
        creates = session.run("create", clients=2, warmup=0.3, seconds=0.1)

    assert measured(streams, tmp_path)["first_token"].error_kinds == {"timeout": 2}
    assert measured(creates, tmp_path)["create"].error_kinds == {"timeout": 2}


def test_crlf_and_no_end_event_are_fine(session, folder):
    tell(session.deployment, peer=True)
    load = session.run("first-token", **BRIEFLY)

    assert load.error_examples == {}
    assert measured(load, folder)["end_to_history"].count == 2


def test_what_a_server_does_not_offer_is_left_out_and_not_failed(tmp_path):
    with (
        stub(probe_graph=False) as server,
        LoadSession(server, tmp_path, workload=SMALL, quiet=True) as session,
    ):
        tell(server, missing=["count", "history"])
        searches = session.run("search", rate=50, seconds=0.2, warmup=0)
        turns = session.run("first-token", **BRIEFLY)
        with pytest.raises(NotOffered, match="search-count"):
            session.prepare("search-count")
        with pytest.raises(TargetError, match=r"Seeding conversations failed.*404"):
            session.prepare("history")

    assert searches.error_examples == turns.error_examples == {}
    assert set(SCENARIOS["search"].metrics) - set(measured(searches, tmp_path)) == {"search_count"}
    assert set(SCENARIOS["first-token"].metrics) - set(measured(turns, tmp_path)) == {
        "end_to_history"
    }


def test_a_graph_without_a_model_is_not_blamed(tmp_path):
    with stub(probe_graph=False) as server, LoadSession(server, tmp_path, quiet=True) as session:
        tell(server, fault="no-token")
        with pytest.raises(NotOffered, match="streams no token"):
            session.prepare("first-token")


def test_a_prefix_and_a_cookie_are_used_and_no_part_of_the_cookie_is_kept(server, tmp_path):
    cookie = "session=s3cr3t-value-0123456789"
    tell(server, prefix="/api", cookie=cookie)
    behind = Deployment(server.target, f"{server.url}/api", [Account("a", {"Cookie": cookie})])
    behind.keep_secret("s3cr3t-value-0123456789")
    with LoadSession(behind, tmp_path, quiet=True) as session:
        assert session.run("first-token", **BRIEFLY).error_examples == {}
        tell(server, fault="echoes-secret")  # just where the example is cut
        example = session.run("create", **BRIEFLY).error_examples["http-500"]

    assert "session=[re" in example
    assert tell(server)["threads"] == 0


def test_https_works_and_an_unknown_certificate_is_refused(tmp_path, monkeypatch):
    pem, port = self_signed(tmp_path), free_port()
    target = target_from({"url": f"https://127.0.0.1:{port}", "probe_graph": True})
    deployment = Deployment(target, target.url, [Account("a", {})])
    with Cleanup() as cleanup:
        process = Process(
            cleanup, [sys.executable, STUB, str(port), str(pem)], log=tmp_path / "log"
        )
        wait_for(lambda: "listening" in process.output())
        with LoadSession(deployment, tmp_path, quiet=True) as session:
            assert "CERTIFICATE" in session.run("create", **BRIEFLY).error_examples["connection"]
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        with LoadSession(deployment, tmp_path, quiet=True) as session:
            load = session.run("first-token", **BRIEFLY)

    assert load.error_examples == {}
    assert measured(load, tmp_path)["later_first_token"].count == 2


def self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=stub"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "stub.pem").write_bytes(private + certificate.public_bytes(pem))
    return folder / "stub.pem"


def test_many_endless_answers_take_bounded_memory(server, tmp_path):
    tell(server, fault="endless")
    with LoadSession(server, tmp_path, quiet=True) as session:
        load = session.run("create", rate=400, seconds=0.1, warmup=0)

    assert "too-large" in load.error_examples
    assert "gave up" in " ".join(load.doubts)
