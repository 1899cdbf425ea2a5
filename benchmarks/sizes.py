"""Every route of the reference on a short and a long conversation, and 1,000 open streams.

    python -m benchmarks.sizes [--db all] [--messages 1000]

It takes one to three minutes for each storage.
"""

import argparse
import asyncio
import resource
from contextlib import AsyncExitStack
from statistics import median

import httpx
import psutil

from benchmarks.sides import Stopwatch
from threadproof.harness.deployment import deploy
from threadproof.harness.script import Script
from threadproof.harness.target import targets_for

STREAMS = 1000


def turn(**script):
    message = {"type": "human", "content": Script(**script).message()}
    return {"input": {"messages": [message]}, "stream_mode": ["messages-tuple"]}


def first_token(watch, thread):
    response = watch.open("POST", f"{thread}/runs/stream", turn())
    while b"word-0" not in (line := response.readline()):
        assert line, "the stream ended without a token"
    elapsed = watch.lap()
    assert b'"success"' in response.read()
    return elapsed


def time_routes(watch, messages):
    """Median milliseconds of each route, on a conversation of about this length."""
    thread = "/threads/" + watch.send("POST", "/threads", {"metadata": {"a": 1}})["thread_id"]
    first_tokens = [first_token(watch, thread) for _ in range(messages // 2)]
    run = f"{thread}/runs/" + watch.send("GET", f"{thread}/runs")[0]["run_id"]
    repeatable = {
        "create": ("POST", "/threads", {"metadata": {"a": 1}}),
        "get": ("GET", thread),
        "patch": ("PATCH", thread, {"metadata": {"b": 2}}),
        "search": ("POST", "/threads/search", {"metadata": {"b": 2}}),
        "count": ("POST", "/threads/count", {"metadata": {"b": 2}}),
        "state": ("GET", f"{thread}/state"),
        "history, 1 entry": ("POST", f"{thread}/history", {"limit": 1}),
        "history, 10 entries": ("POST", f"{thread}/history", {"limit": 10}),
        "list runs": ("GET", f"{thread}/runs"),
        "get run": ("GET", run),
        "join": ("GET", f"{run}/join"),
        "rejoin": ("GET", f"{run}/stream"),
    }
    times = {name: watch.median(*request) for name, request in repeatable.items()}
    times["first token"] = median(first_tokens[-9:])
    once = {
        "wait": ("POST", f"{thread}/runs/wait", turn()),
        "update state": ("POST", f"{thread}/state", {"values": {"thread_seen": "x"}}),
        "copy": ("POST", f"{thread}/copy"),
        "delete": ("DELETE", thread),
    }
    for name, request in once.items():
        watch.send(*request)
        times[name] = watch.milliseconds
    return times


async def hold_streams(deployment):
    """The server's megabytes with every stream open and past its first token."""
    limits = httpx.Limits(max_connections=None)
    options = {"base_url": deployment.url, "headers": deployment.users[0].headers, "timeout": 60}
    async with httpx.AsyncClient(limits=limits, **options) as client, AsyncExitStack() as streams:
        slow = {**turn(tokens=2, pace=600), "on_disconnect": "cancel"}
        readers = []
        for _ in range(STREAMS):
            response = await streams.enter_async_context(
                client.stream("POST", "/runs/stream", json=slow)
            )
            readers.append(lines := response.aiter_lines())
            while "word-0" not in await anext(lines):
                pass
        return psutil.Process(deployment.server.pid).memory_info().rss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="all")
    parser.add_argument("--messages", type=int, default=1000)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for target in targets_for(None, options.db):
        with deploy(target) as deployment:
            watch = Stopwatch(deployment)
            short, long = time_routes(watch, 20), time_routes(watch, options.messages)
            print(f"\n| {target.name}, ms | 20 messages | {options.messages:,} |\n|---|---|---|")
            for name in short:
                print(f"| {name} | {short[name]:.1f} | {long[name]:.1f} |")
            deployment.server.restart()
            print(
                f"{STREAMS:,} open streams: {asyncio.run(hold_streams(deployment)):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
