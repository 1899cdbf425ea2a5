"""Threads to search among, and the plain oracle that says what a search must find."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.client import Json, User
from threadproof.harness.suites.core.stages import STAGES, staged
from threadproof.harness.suites.core.values import expect_metadata, moment, only, same
from threadproof.harness.verdicts import Unsupported, each, expect, expect_equal, together

Query = dict[str, Any]

# Near misses on purpose: prefixes, wildcards, falsy values, and one value under two keys.
CHOICES: dict[str, list[Any]] = {
    "colour": ["red", "redder", "r_d", ""],
    "shade": ["red", "dark"],
    "size": [0, 2, 20, 2.5],
    "done": [True, False],
}
SORT_KEYS = ("created_at", "updated_at", "thread_id", "status")


@dataclass
class Population:
    user: User
    records: dict[str, Json]  # as each thread reads by itself

    def matching(self, query: Query) -> list[str]:
        return sorted(
            id
            for id, record in self.records.items()
            if id in query.get("ids", [id])
            and record["status"] == query.get("status", record["status"])
            and all(
                key in record["metadata"] and same(value, record["metadata"][key])
                for key, value in query.get("metadata", {}).items()
            )
        )

    async def judge(self, query: Query) -> None:
        listed = await self.user.search(**query)
        expect_equal(sorted(t["thread_id"] for t in listed), self.matching(query), "the threads")
        for thread in listed:
            record = self.records[thread["thread_id"]]
            expect_metadata(thread, only(record, [*CHOICES, "topic", "patched"]))
            expect_equal(thread["status"], record["status"], "the status that get gives")

    async def judge_count(self, query: Query) -> None:
        expect_equal(await self.user.count(**query), len(self.matching(query)), "the count")

    async def count_agrees(self, query: Query) -> None:
        await self.user.expect_count(len(self.matching(query)), **query)

    async def judge_pages(self, query: Query, size: int) -> None:
        wanted, visited = self.matching(query), list[Json]()
        for offset in range(0, len(wanted) + 1, size):
            page = await self.user.search(**query, limit=size, offset=offset)
            expect_equal(len(page), min(size, len(wanted) - offset), f"rows at offset {offset}")
            visited += page
        expect_equal(sorted(t["thread_id"] for t in visited), wanted, "each thread once")
        if "sort_by" in query:
            expect_sorted(visited, query["sort_by"], query["sort_order"])


def expect_sorted(threads: list[Json], key: str, order: str) -> None:
    written = [thread[key] for thread in threads]
    if key == "status":  # by name or as an enumeration: either way, equal ones are adjacent
        groups = [status for status, _ in groupby(written)]
        expect(len(groups) == len(set(groups)), "threads grouped by status", written)
    else:
        values = [moment(value) for value in written] if key.endswith("_at") else written
        in_order = values == sorted(values, reverse=order == "desc")
        expect(in_order, f"{key} in {order} order", written)


async def populate(check: Check, user: User, size: int = 12, stages: bool = False) -> Population:
    def metadata(position: int) -> Query:
        # Every value occurs, and each key is missing from some threads.
        return {
            key: values[position % len(values)] if position < 4 else check.random.choice(values)
            for key, values in CHOICES.items()
            if position < 4 or check.random.random() < 0.8
        }

    threads = await together(*(user.create_thread(metadata=metadata(n)) for n in range(size)))

    if stages:
        await each(STAGES, lambda stage: staged(user, stage))
        threads += sorted(user.made - set(threads))  # also those whose stage could not be reached
    # Patching the older ones makes the two orders in time differ.
    with suppress(Unsupported):
        for thread in threads[2::-1]:
            await user.patch(thread, {"patched": True})
    records = await together(*map(user.get, threads))
    return Population(user, dict(zip(threads, records, strict=True)))
