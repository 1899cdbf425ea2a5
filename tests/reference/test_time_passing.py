"""What expires, what may not hold others up, and how the server ends."""

import asyncio
import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.reference.clients import (
    PATIENCE,
    answer,
    async_http,
    contents,
    eventually,
    guest_headers,
    http,
    says,
)

pytestmark = pytest.mark.long
BLOCK_SECONDS = 5


def test_an_idle_guest_is_forgotten_and_an_active_one_is_not(serve):
    with (
        serve("sqlite", guests__idle_seconds=2) as deployment,
        http(deployment, guest_headers(deployment)) as idle,
        http(deployment, guest_headers(deployment)) as active,
        http(deployment, guest_headers(deployment)) as listening,
    ):
        for guest in (idle, active):
            guest.post("/chat", json={"message": "hello [probe remember=milk]"})
        slow = {"input": says(tokens=5, pace=1), "if_not_exists": "create"}
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(listening.post, "/threads/slow/runs/wait", json=slow)
            while not waiting.done():
                assert active.get("/threads/default").is_success
                time.sleep(0.2)

        assert contents(waiting.result().json())[-1] == answer(tokens=5)
        assert idle.get("/threads/default").status_code == 404
        for guest, remembered in ((idle, []), (active, ["milk"])):
            values = guest.post("/runs/wait", json={"input": says(recall=1)}).json()
            assert values["recalled"] == remembered


def test_a_token_expires(serve):
    with serve("sqlite", accounts__token_seconds=4) as deployment, http(deployment, {}) as client:
        alice = deployment.users[0]
        credentials = {"username": alice.username, "password": alice.password}
        issued = time.monotonic()
        client.headers["x-api-key"] = client.post("/login", json=credentials).json()["token"]
        assert client.get("/me").json()["username"] == "alice"

        eventually(lambda: client.get("/me").status_code == 401, "the token has expired")

        assert time.monotonic() - issued >= 4
        assert client.post("/chat", json={"message": "hello"}).status_code == 401
        client.headers["x-api-key"] = client.post("/login", json=credentials).json()["token"]
        assert client.get("/me").json()["username"] == "alice"


async def longest_silence_during(deployment, disturbance):
    """Of Bob's streams, one after another, the wait for each first token included."""
    disturbing = asyncio.ensure_future(disturbance)
    arrivals = [time.monotonic()]
    turn = {"input": says(tokens=50, pace=0.02), "stream_mode": "messages-tuple"}
    async with async_http(deployment.url, deployment.users[1].headers) as bob:
        while not disturbing.done():
            async with bob.stream("POST", "/runs/stream", json=turn) as stream:
                arrivals += [
                    time.monotonic() async for line in stream.aiter_lines() if "word-" in line
                ]
    assert len(arrivals) > 50
    silence = max(later - earlier for earlier, later in itertools.pairwise(arrivals))
    print(f"longest silence: {silence:.2f} s in {arrivals[-1] - arrivals[0]:.1f} s")
    return silence


async def test_a_flood_of_logins_stalls_no_stream(running_reference):
    def guess(number):
        wrong = {"username": f"nobody-{number}", "password": "wrong"}
        # With `verify`, each client would load the certificates, which plain HTTP has no use for.
        url = f"{running_reference.url}/login"
        return httpx.post(url, json=wrong, timeout=5 * PATIENCE, verify=False).status_code

    def flood():
        with ThreadPoolExecutor(230) as threads:
            return Counter(threads.map(guess, range(230)))

    started, flooding = time.monotonic(), asyncio.create_task(asyncio.to_thread(flood))

    silence = await longest_silence_during(running_reference, flooding)

    assert silence < (time.monotonic() - started) / 5
    statuses = await flooding
    assert statuses[401] >= 200 and set(statuses) <= {401, 429}


@pytest.mark.parametrize("at_once", [1, 50])
async def test_blocking_nodes_stall_no_stream(running_reference, at_once):
    async with async_http(running_reference.url, running_reference.users[0].headers) as alice:
        turn = {"input": says(block=BLOCK_SECONDS, tokens=1)}
        started = time.monotonic()
        runs = asyncio.gather(*(alice.post("/runs/wait", json=turn) for _ in range(at_once)))

        assert await longest_silence_during(running_reference, runs) < BLOCK_SECONDS * 0.9
        assert {contents(run.json())[-1] for run in await runs} == {answer(tokens=1)}
        assert BLOCK_SECONDS < time.monotonic() - started < 6 * BLOCK_SECONDS


@pytest.mark.parametrize("storage", ["sqlite", "postgres", "mysql"])
def test_sigterm(serve, storage):
    """A short run may finish. The rest end on the record, and even a blocked node can't stay."""
    scripts = {"short": {"pace": 0.05}, "endless": {"delay": 600}, "blocked": {"block": 600}}
    with serve(storage, runs__drain_seconds=4) as deployment, http(deployment) as client:
        streams = {}
        for name, script in scripts.items():
            turn = {"input": says(**script), "if_not_exists": "create"}
            request = client.build_request("POST", f"/threads/{name}/runs/stream", json=turn)
            streams[name] = client.send(request, stream=True)
        client.post("/threads/endless/runs", json={"input": says()}).raise_for_status()

        assert deployment.server.terminate(grace=20)

        told = {
            name: stream.read().rpartition(b"event: end")[2] for name, stream in streams.items()
        }
        assert b"success" in told["short"] and b"error" in told["endless"]
        assert "Traceback" not in deployment.server.log.read_text()
        deployment.server.restart()
        on_record = {
            name: [run["status"] for run in client.get(f"/threads/{name}/runs").json()]
            for name in scripts
        }
        assert on_record == {"short": ["success"], "endless": ["error"] * 2, "blocked": ["error"]}
        for name in scripts:
            turn = {"input": says(), "multitask_strategy": "reject"}
            values = client.post(f"/threads/{name}/runs/wait", json=turn).json()
            assert contents(values)[-1] == answer()
