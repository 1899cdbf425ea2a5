"""Search among 1,000 to a million threads of one owner.

    python -m benchmarks.search [--db postgres|mysql|sqlite]

First 100,000 threads against a million, for each shape of search. Then, on PostgreSQL, filtering
in Python and by JSON functions against the reference's index, at each size. The threads are written
through the reference's repository, since the API would take far longer. It takes 5 to 15 minutes.
"""

import argparse
import asyncio
import uuid
from dataclasses import replace

import psycopg

from benchmarks.baselines import JSON_TABLE
from benchmarks.sides import DELAYS_MS, PAIRS, Stopwatch, print_table, side
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Address, Wanted
from threadproof.harness.deployment import deploy
from threadproof.harness.lifetime import Cleanup, temporary_folder
from threadproof.harness.probes.tap import Tap
from threadproof.harness.target_model import User
from threadproof.reference_impl import configuration
from threadproof.reference_impl.business import database, migrations, threads
from threadproof.reports import gate
from threadproof.reports.recording import recording
from threadproof.reports.results import Comparison

SIZES = (1_000, 100_000, 1_000_000)
SEARCH, COUNT = "/threads/search", "/threads/count"
FIRST_PAGES = {
    "no filter": (SEARCH, {"limit": 10}),
    "10 match": (SEARCH, {"metadata": {"ten": 0}}),
    "half match": (SEARCH, {"metadata": {"odd": True}}),
    "task": (SEARCH, {"metadata": {"taskId": "task-0"}}),
}
SCANS = {
    "title": (SEARCH, {"title": "nowhere"}),
    "null": (SEARCH, {"metadata": {"odd": None}}),
    "two broad keys that don't overlap": (SEARCH, {"metadata": {"odd": True, "even": True}}),
    "count": (COUNT, {"metadata": {"odd": True}}),
    "offset 90,000": (SEARCH, {"offset": 90_000}),
}


def metadata_of(number):
    odd = number % 2 == 1
    groups = {"ten": number // 10, "taskId": f"task-{number // 50}"}
    return {"odd": odd, "even": not odd, "title": f"About {number % 7}", **groups}


async def seed(url, size):
    business = await database.connect(configuration.load(database=url).settings.database)
    await business.maintain(migrations.upgrade)
    await business.maintain(lambda connection: threads.adopt_share_key(connection, "taskId"))
    for first in range(0, size, 1000):
        numbers = range(first, first + 1000)
        batch = [threads.new("alice", str(uuid.uuid4()), metadata_of(n), "taskId") for n in numbers]
        await business.transact(threads.insert, batch)
    await business.close()


def serve(cleanup, url, *swapped):
    target = side("server", "sqlite", swapped=swapped)
    command = [*target.start.command, "--database", url]
    start = target.start.model_copy(update={"command": command})
    alice = User(username="alice", password="the same on every server")
    deployed = deploy(target.model_copy(update={"start": start, "users": [alice]}))
    return Stopwatch(cleanup.enter_context(deployed))


def compare(run, sides, shapes):
    """`sides` maps the base's name and then the candidate's to a stopwatch."""
    base, candidate = sides.values()
    statistics = []
    for shape, (path, body) in shapes.items():
        pairs = []
        for pair in range(PAIRS):
            order = (base, candidate) if pair % 2 else (candidate, base)
            times = {watch: watch.median("POST", path, body) for watch in order}
            pairs.append((times[base], times[candidate]))
        statistics.append(gate.Paired("search", shape, "p50", True, pairs))
    ratios = gate.judge_ratios(statistics, margin=1)
    names = dict(zip(("base", "candidate"), sides, strict=True))
    run.results.comparisons.append(Comparison(**names, margin=1, ratios=ratios))


def compare_designs(run, size, url):
    address = Address.parse(url)
    shapes = {name: FIRST_PAGES[name] for name in ("10 match", "half match")}
    for delay in DELAYS_MS:
        with Cleanup() as cleanup:
            if delay:
                tap = cleanup.enter_context(Tap(address.host, address.port, delay=delay / 1000))
                url = replace(address, port=tap.port).url
            index, where = serve(cleanup, url), f"{size:,}, {delay} ms"
            for design in ("filter_in_python", "json_functions"):
                baseline = serve(cleanup, url, design)
                for path, body in shapes.values():
                    assert baseline.send("POST", path, body) == index.send("POST", path, body)
                compare(run, {f"{design}, {where}": baseline, f"index, {where}": index}, shapes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", choices=["postgres", "mysql", "sqlite"], default="postgres")
    parser.add_argument("--sizes", type=int, nargs=3, default=SIZES)
    options = parser.parse_args()
    with Cleanup() as cleanup, recording("compare", None, study="search", db=options.db) as run:
        if options.db == "sqlite":
            urls = {size: f"sqlite:///{temporary_folder(cleanup)}/db" for size in options.sizes}
        else:
            (server,) = start_servers(cleanup, Wanted(options.db))
            urls = {size: server.scratch_database(cleanup).url for size in options.sizes}
        for size, url in urls.items():
            asyncio.run(seed(url, size))
            if options.db == "postgres":
                with psycopg.connect(url, autocommit=True) as connection:
                    connection.execute(JSON_TABLE)
                    connection.execute("VACUUM ANALYZE")  # or autovacuum would run amid the timing
        print("Seeded. Timing now.", flush=True)
        by_size = {f"{size:,} threads": serve(cleanup, urls[size]) for size in options.sizes[1:]}
        compare(run, by_size, FIRST_PAGES)
        compare(run, {f"{name}, scanning": watch for name, watch in by_size.items()}, SCANS)
        if options.db == "postgres":
            for size, url in urls.items():
                compare_designs(run, size, url)
        run.finish()
        print_table(run)


if __name__ == "__main__":
    main()
