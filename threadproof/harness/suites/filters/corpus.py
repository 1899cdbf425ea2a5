"""Threads whose contents the check knows, and the judging of searches over them."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from threadproof.harness.client import Json, User
from threadproof.harness.client.reply import REFUSALS
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.suites.core.values import moment
from threadproof.harness.suites.filters.oracle import Metadata, Query, Row, names_a_task
from threadproof.harness.verdicts import (
    NotObservable,
    Unsupported,
    Violation,
    each,
    expect,
    expect_equal,
    together,
)

PAGE = 100
MOST_OTHER_THREADS = 300
TRIES_AMONG_OTHER_THREADS = 3
WRITES_AT_ONCE = 8


class Corpus:
    def __init__(self, share_by: str | None = None) -> None:
        self.rows: dict[str, Row] = {}
        self._share_by = share_by

    async def add(self, owner: User, metadata: Metadata, id: str | None = None) -> Row:
        thread = await owner.create_thread(id, metadata)
        return self.note(owner, thread, metadata)

    def note(self, owner: User, thread: str, metadata: Metadata) -> Row:
        self.rows[thread] = Row(thread, owner.name, dict(metadata))
        return self.rows[thread]

    async def add_all(self, owner: User, documents: Iterable[Metadata]) -> list[Row]:
        """In the documents' order, less those that the server refuses, as it may."""
        waiting = {new_id(): document for document in documents}
        ids = list(waiting)

        async def work() -> None:
            while waiting:
                thread, metadata = waiting.popitem()
                reply = await owner.try_create(thread, metadata)
                if reply.status not in REFUSALS:
                    reply.ok()
                    self.note(owner, thread, metadata)

        await together(*(work() for _ in range(WRITES_AT_ONCE)))
        if not (rows := [self.rows[thread] for thread in ids if thread in self.rows]):
            raise Unsupported("the server refuses to store any of these documents")
        return rows

    async def patch(self, owner: User, row: Row, metadata: Metadata) -> None:
        (await owner.request("PATCH", path_of(row.id), {"metadata": metadata})).ok()
        row.metadata |= metadata

    def expected(self, asker: User, query: Query) -> set[str]:
        by_task = self._share_by and names_a_task(query.metadata.get(self._share_by))
        return {
            row.id
            for row in self.rows.values()
            if (by_task or row.owner == asker.name) and row.matches(query)
        }

    async def judge_all(self, asker: User, queries: Iterable[Query]) -> None:
        await each(queries, lambda query: self.judge(asker, query), str)

    async def judge(self, asker: User, query: Query) -> None:
        """A failure names the simplest query that still fails."""
        try:
            await self._judge_steadily(asker, query)
        except Violation:
            for simpler in query.simpler():
                try:
                    await self.judge(asker, simpler)
                except Unsupported, NotObservable:
                    continue
            raise

    async def _judge_steadily(self, asker: User, query: Query) -> None:
        # Someone else who is signed in as this user may change what an unmarked query finds.
        for _ in range(0 if query.marked else TRIES_AMONG_OTHER_THREADS - 1):
            try:
                return await self._judge_once(asker, query)
            except Violation:
                continue
        return await self._judge_once(asker, query)

    async def _judge_once(self, asker: User, query: Query) -> None:
        found = await self._all_pages(asker, query, PAGE)
        ids = [thread["thread_id"] for thread in found]
        self._expect_members(asker, query, [i for i in ids if query.marked or i in self.rows])
        expect_in_order(found, query)
        await expect_count(
            asker, query.conditions(asker.scope), len(found), f"the count of {query}"
        )
        if query.page_size and len(found) <= len(self.rows):
            paged = await self._all_pages(asker, query, query.page_size)
            expect_equal([thread["thread_id"] for thread in paged], ids, f"the pages of {query}")

    async def _all_pages(self, asker: User, query: Query, size: int) -> list[Json]:
        body = {**query.conditions(asker.scope), **query.order(), "limit": size}
        found: list[Json] = []
        while len(found) <= len(self.rows) + MOST_OTHER_THREADS:
            reply = await asker.request("POST", "/threads/search", {**body, "offset": len(found)})
            if reply.status in REFUSALS and query.ids == []:
                raise Unsupported("the server refuses an empty list of ids")
            sought = query.metadata | {"title": query.title}
            if reply.status in REFUSALS and (await asker.try_create(metadata=sought)).refused:
                raise Unsupported("the server neither stores nor searches for this value")
            page = reply.ok().objects()
            expect(len(page) <= size, f"at most {size} threads on a page", len(page))
            found += page
            if len(page) < size:
                return found
        if query.marked:
            raise Violation(f"a last page of {query}", f"{len(found)} threads so far")
        raise NotObservable("the user has too many other threads")

    def _expect_members(self, asker: User, query: Query, ids: list[str]) -> None:
        expected = self.expected(asker, query)
        wrong = {
            "missing": [self._describe(thread) for thread in sorted(expected - set(ids))],
            "unwanted": [self._describe(thread) for thread in ids if thread not in expected],
            "twice": sorted({thread for thread in ids if ids.count(thread) > 1}),
        }
        told = "; ".join(f"{how}: {', '.join(some[:3])}" for how, some in wrong.items() if some)
        expect(not told, f"exactly the {len(expected)} threads that match {query}", told)

    def _describe(self, thread: str) -> str:
        row = self.rows.get(thread)
        return f"{row.owner}'s {row.status} {thread!a} with {row.metadata!a}" if row else thread


async def expect_count(asker: User, body: dict[str, Any], wanted: int, what: str) -> None:
    """A missing route fails `filters.combined` alone, so that it hides no other finding."""
    with suppress(Unsupported):
        answer = (await asker.request("POST", "/threads/count", body)).offered().json()
        expect_equal(answer["count"] if isinstance(answer, Json) else answer, wanted, what)


def expect_in_order(found: list[Json], query: Query) -> None:
    column = query.sort_by or "updated_at"
    values: list[Any] = [moment(t[column]) if column.endswith("_at") else t[column] for t in found]
    if column == "status":  # which status comes first is left open
        groups = [status for status, _ in groupby(values)]
        expect(len(groups) == len(set(groups)), "threads grouped by status", values)
        return
    if column == "thread_id" and any(len(value) != len(new_id()) for value in values):
        return  # other ids than UUIDs sort by the database's collation
    ascending, descending = values == sorted(values), values == sorted(values, reverse=True)
    if query.sort_order:
        holds = ascending if query.sort_order == "asc" else descending
    elif query.sort_by:
        holds = ascending or descending
    elif not any(time.microsecond % 1000 for time in values):
        holds = descending  # times that look tied may be shown more coarsely than they are kept
    else:
        keys = [(time, thread["thread_id"]) for time, thread in zip(values, found, strict=True)]
        holds = keys == sorted(keys, reverse=True)
    order = query.order() or "updated_at, then thread_id, descending"
    expect(holds, f"the order {order}", [[t[column], t["thread_id"]] for t in found])
