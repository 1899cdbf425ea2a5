"""Many guests leave nothing on disk, and no more in memory than the stated bound."""

import asyncio
import json
import re
import secrets
import time

import httpx
import psutil
import pytest

from tests.reference.clients import answer, async_http, http, says
from threadproof.harness.script import Script
from threadproof.reference_impl import limits
from threadproof.reference_impl.settings import GuestSettings

pytestmark = pytest.mark.long
MB = 1024 * 1024


async def in_parallel(work, count, at_once=8):
    numbers = iter(range(count))

    async def worker():
        for number in numbers:
            await work(number)

    await asyncio.gather(*(worker() for _ in range(at_once)))


async def say_everywhere(client, headers, word, number):
    """Puts the word in an id, metadata, messages, the store and an error."""

    async def post(path, **body):
        return await client.post(path, json=body, headers=headers)

    thread = f"{word}-{number}"
    script = [{}, {"remember": word}, {"interrupt": 1}, {"subgraph": 1}, {"block": 0.001}]
    message = Script(tag=word, tokens=2, **script[number % len(script)]).message(word)
    assert word in (await post("/chat", message=message, session_id=thread)).text
    if number % 10 == 0:
        path = f"/threads/{thread}"
        await post("/threads", thread_id=thread, metadata={"taskId": word}, if_exists="do_nothing")
        await client.patch(path, json={"metadata": {"title": word}}, headers=headers)
        mistyped = {"messages": [f"[probe {word}=1]"]}
        failure = await post(f"{path}/runs/wait", input=mistyped, metadata={word: word})
        assert word in failure.json()["__error__"]["message"]
        await post(f"{path}/state", values={"messages": [{"role": word}], word: word})
        await post(f"{path}/runs/wait", command={"goto": word, "update": {word: word}})
        await post(f"{path}/runs/wait", command={"goto": {"node": word, "input": word}})
        await post(f"{path}/runs/wait", input=says(), interrupt_before=[word])
        await post(f"{path}/history", checkpoint={"checkpoint_ns": word}, metadata={word: word})
        await post(f"{path}/copy")
        assert (await post("/threads/search", title=word)).json()


@pytest.mark.parametrize("storage", ["sqlite", "postgres", "mysql"])
async def test_a_thousand_guests_leave_no_text(serve, storage):
    of_guests, of_account = (f"w{secrets.token_hex(8)}" for _ in range(2))
    with serve(storage) as deployment:
        async with async_http(deployment.url) as client:

            async def visit(number):
                token = (await client.post("/guest")).json()["token"]
                await say_everywhere(client, {"x-api-key": token}, of_guests, number)

            await in_parallel(visit, 1000)
            for number in range(2):
                await say_everywhere(client, deployment.users[0].headers, of_account, number)

        assert deployment.places_holding(of_guests) == []
        assert deployment.server.terminate()
        assert deployment.places_holding(of_guests) == []
        seen = set(deployment.places_holding(of_account))  # the search can see such text
        assert {"table tp_threads", "table tp_runs", "table store"} < seen
        assert f"log {deployment.server.log.name}" in seen


async def arrive(url, count):
    """New guests, each making a thread, over one connection. httpx would be the bottleneck."""
    address = httpx.URL(url)
    body = json.dumps({"metadata": {"title": "A visit " * 10, "page": "/pricing"}}).encode()
    request = b"POST /threads HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%b" % (
        len(body),
        body,
    )
    reader, writer = await asyncio.open_connection(address.host, address.port)
    for _ in range(count):
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200") and b"set-cookie" in head
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
    writer.close()
    await writer.wait_closed()


async def test_memory_levels_off_under_a_hundred_thousand_guests(serve):
    bound = GuestSettings().memory_mb * MB + limits.REPLAY_BYTES
    with serve("sqlite") as deployment:
        process, account = psutil.Process(deployment.server.pid), deployment.users[0].headers
        async with async_http(deployment.url) as client:

            async def chat(headers):
                body = {"message": "hello " * 50, "session_id": secrets.token_hex(4)}
                assert answer() in (await client.post("/chat", json=body, headers=headers)).text

            async def guest_chats(_):
                await chat({"x-api-key": (await client.post("/guest")).json()["token"]})

            await chat(account)
            at_start, grown = process.memory_info().rss, []
            for _ in range(50):
                await asyncio.gather(
                    *(arrive(deployment.url, 490) for _ in range(4)),
                    in_parallel(guest_chats, 40, at_once=4),
                    chat(account),
                )
                grown.append(process.memory_info().rss - at_start)
            assert (await client.post("/threads/count", headers=account)).json() == 51

    print(f"MB grown by each 10,000 guests: {[size // MB for size in grown[4::5]]}")
    assert max(grown) <= bound
    assert grown[-1] - grown[-11] <= bound / 20


async def test_a_crowd_that_expires_together_stalls_nobody(serve):
    idle_seconds, waits = 20, []
    with serve("sqlite", guests__idle_seconds=idle_seconds) as deployment, http(deployment) as ann:
        await asyncio.gather(*(arrive(deployment.url, 2500) for _ in range(4)))
        # These go last. Asking keeps a guest alive, so each is asked only once.
        tokens = [ann.post("/guest").json()["token"] for _ in range(20)]
        last_ones = [{"Authorization": f"Bearer {token}"} for token in tokens]
        for guest in last_ones:
            ann.post("/threads", headers=guest).raise_for_status()

        def is_still_known(guest):
            until = time.monotonic() + idle_seconds / 4
            while (asked := time.monotonic()) < until:
                ann.get("/me").raise_for_status()
                waits.append(time.monotonic() - asked)
                time.sleep(0.05)
            return ann.post("/threads/count", headers=guest).json() == 1

        assert is_still_known(last_ones.pop())
        assert not all(map(is_still_known, last_ones))

    print(f"longest wait while 10,000 guests expired: {max(waits):.2f} s")
    assert max(waits) < 2
