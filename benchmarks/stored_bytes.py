"""What a long conversation stores, on the reference and on LangGraph's SQLite saver with no server.

python -m benchmarks.stored_bytes [MESSAGES]
"""

import asyncio
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks.sides import Stopwatch
from benchmarks.sizes import turn
from threadproof.harness.deployment import deploy
from threadproof.harness.probe_graph import builder
from threadproof.harness.target import reference_target


def megabytes(file):
    with closing(sqlite3.connect(file)) as connection:
        query = "SELECT page_count * page_size / 1e6 FROM pragma_page_count, pragma_page_size"
        return connection.execute(query).fetchone()[0]


async def without_a_server(file, turns):
    async with AsyncSqliteSaver.from_conn_string(str(file)) as saver:
        graph = builder.compile(saver)
        for _ in range(turns):
            await graph.ainvoke(turn()["input"], {"configurable": {"thread_id": "long"}})


def main(messages=1000):
    turns = int(messages) // 2
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(without_a_server(file := Path(folder, "alone.db"), turns))
        print(f"LangGraph alone: {megabytes(file):.1f} MB")
    with deploy(reference_target()) as deployment:
        watch = Stopwatch(deployment)
        watch.send("POST", "/threads", {"thread_id": "long"})
        for _ in range(turns):
            watch.send("POST", "/threads/long/runs/stream", turn())
        for file in sorted(deployment.server.data.glob("*.sqlite")):
            print(f"The reference's {file.stem}: {megabytes(file):.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
