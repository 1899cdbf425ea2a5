"""First token of the probe graph on LangGraph's own PostgreSQL saver, with no server at all.

    python -m benchmarks.floor

No server that keeps LangGraph's default durability can be much quicker. It takes 20 s.
"""

import asyncio
import gc
import uuid
from statistics import median
from time import perf_counter

import uvloop
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool

from benchmarks.sizes import turn
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Wanted
from threadproof.harness.lifetime import Cleanup
from threadproof.harness.probe_graph import builder

SECONDS = 5


async def converse(graph, until, first_tokens):
    while (started := perf_counter()) < until:
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        stream = graph.astream(turn(tokens=20)["input"], config, stream_mode="messages")
        await anext(stream)
        first_tokens.append((perf_counter() - started) * 1000)
        async for _ in stream:
            pass


async def measure(url):
    options = {"autocommit": True, "prepare_threshold": 0}
    async with AsyncConnectionPool(url, min_size=10, kwargs=options, open=False) as pool:
        await (saver := AsyncPostgresSaver(pool)).setup()
        graph = builder.compile(saver)
        gc.freeze()
        for clients in (1, 16):
            first_tokens, until = [], perf_counter() + SECONDS
            await asyncio.gather(*(converse(graph, until, first_tokens) for _ in range(clients)))
            rate = len(first_tokens) / SECONDS
            print(f"{clients} at once: p50 {median(first_tokens):.1f} ms, {rate:.0f} turns/s")


def main():
    with Cleanup() as cleanup:
        (server,) = start_servers(cleanup, Wanted("postgres"))
        uvloop.run(measure(server.scratch_database(cleanup).url))


if __name__ == "__main__":
    main()
