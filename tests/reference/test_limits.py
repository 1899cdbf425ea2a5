"""Each stated limit admits what is at it, and refuses what is past it with a 4xx that names it."""

import json
import socket
import uuid

import httpx
import pytest

from tests.reference.clients import PATIENCE, guest_headers, http, says
from threadproof.reference_impl import configuration, graphs, limits
from threadproof.reference_impl.app import create_app
from threadproof.reference_impl.service import open_service

HANGS = {"input": says(delay=600)}


def nested(levels):
    """Levels in the whole body, which has two before this value."""
    return json.loads("[" * (levels - 2) + "]" * (levels - 2))


def keys(count):
    return {"metadata": {f"key-{index}": index for index in range(count)}}


def padded(size):
    return {"metadata": {"k": "x" * (size - len('{"k":""}'))}}


BODIES = {
    "NESTING": ("/threads", lambda size: {"metadata": {"k": nested(size)}}),
    "METADATA_BYTES": ("/threads", padded),
    "METADATA_KEYS": ("/threads", keys),
    "ID_CHARACTERS": ("/threads", lambda size: {"thread_id": uuid.uuid4().hex.ljust(size, "😀")}),
    "PAGE_SIZE": ("/threads/search", lambda size: {"limit": size}),
    "OFFSET": ("/threads/search", lambda size: {"offset": size}),
    "IDS_IN_FILTER": ("/threads/search", lambda size: {"ids": [*map(str, range(size))]}),
}


@pytest.fixture(scope="module", params=["sqlite", "guest", "postgres", "mysql"])
def client(request, running_reference, serve):
    if request.param in ("sqlite", "guest"):
        headers = guest_headers(running_reference) if request.param == "guest" else None
        with http(running_reference, headers) as client:
            yield client
    else:
        with serve(request.param) as deployment, http(deployment) as client:
            yield client


def assert_names(response, limit):
    assert response.is_client_error, response.text
    assert str(limit) in response.json()["detail"]


@pytest.mark.parametrize("name", BODIES)
def test_limits_of_a_request(client, name):
    limit, (path, body_of) = getattr(limits, name), BODIES[name]
    assert client.post(path, json=body_of(limit)).is_success
    assert_names(client.post(path, json=body_of(limit + 1)), limit)


@pytest.mark.parametrize("name", ["METADATA_BYTES", "METADATA_KEYS"])
def test_patches_cannot_add_up_to_more_than_the_limit(client, name):
    limit = getattr(limits, name)
    body = BODIES[name][1](limit)
    path = f"/threads/{client.post('/threads', json=body).json()['thread_id']}"

    assert_names(client.patch(path, json={"metadata": {"more": 1}}), limit)
    assert client.post(f"{path}/runs/wait", json={"input": says()}).json()["messages"]
    assert client.get(path).json()["metadata"] == body["metadata"]
    assert client.post("/threads/count", json=body).json() >= 1


def test_nesting_that_would_exhaust_the_stack(client):
    assert_names(client.post("/threads", content="[" * 1_000_000), limits.NESTING)


def test_body_size(client):
    at_limit = b"{}".ljust(limits.BODY_BYTES)
    assert client.post("/threads", content=at_limit).is_success
    assert_names(client.post("/threads", content=iter([at_limit, b" "])), limits.BODY_BYTES)


def test_a_huge_body_is_refused_before_it_is_sent(running_reference):
    url = httpx.URL(running_reference.url)
    with socket.create_connection((url.host, url.port), PATIENCE) as connection:
        connection.sendall(
            b"POST /threads HTTP/1.1\r\nHost: test\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_queued_runs(client):
    path = f"/threads/{client.post('/threads').json()['thread_id']}"
    for _ in range(1 + limits.QUEUED_RUNS_PER_THREAD):
        client.post(f"{path}/runs", json=HANGS).raise_for_status()

    assert_names(client.post(f"{path}/runs", json=HANGS), limits.QUEUED_RUNS_PER_THREAD)
    client.delete(path).raise_for_status()


async def test_live_runs_and_replays(tmp_path, monkeypatch):
    """In this process, where the limits can be made small."""
    monkeypatch.setattr(limits, "LIVE_RUNS", 3)
    monkeypatch.setattr(limits, "REPLAY_BYTES", 100_000)
    settings = configuration.load(data=tmp_path, environment={}).settings
    settings.runs.drain_seconds = 0.01
    async with (
        open_service(settings, graphs.load("threadproof.harness.probe_graph:graph")) as service,
        httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(service)), base_url="http://reference"
        ) as client,
    ):
        wordy = {"input": says(tokens=60), "stream_mode": "messages-tuple", "on_completion": "keep"}
        streams = [await client.post("/runs/stream", json=wordy) for _ in range(5)]
        oldest, *_, newest = [await client.get(each.headers["location"]) for each in streams]
        assert newest.text == streams[-1].text
        assert "event: messages" not in oldest.text
        assert "word-59" in oldest.text  # its result stands for the events

        for _ in range(limits.LIVE_RUNS):
            (await client.post("/runs", json=HANGS)).raise_for_status()
        assert_names(await client.post("/runs", json=HANGS), limits.LIVE_RUNS)
        await service.drain()


def test_copies_count_towards_a_guests_limit(serve):
    with (
        serve("sqlite", guests__memory_mb=2) as server,
        http(server, guest_headers(server)) as guest,
    ):
        path = "/threads/" + guest.post("/threads").json()["thread_id"]
        for _ in range(20):
            guest.post(f"{path}/runs/wait", json={"input": says(tokens=1)}).raise_for_status()

        copies = [guest.post(f"{path}/copy") for _ in range(10)]

    assert copies[0].is_success
    assert copies[-1].status_code == 429
    assert "0.5 MB" in copies[-1].text
