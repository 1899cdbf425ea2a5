"""A thread's history of checkpoints."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import pairwise

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, User
from threadproof.harness.client.user import messages_in, path_of, texts_in
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import checkpoint_of, new_word, require_seen
from threadproof.harness.suites.core.values import moment
from threadproof.harness.verdicts import NotObservable, Unsupported, each, expect, expect_equal

ReadPage = Callable[[str, int, Json | None], Awaitable[list[Json]]]


async def conversation(user: User, turns: int) -> tuple[str, list[Json]]:
    thread = await user.create_thread()
    for _ in range(turns if user.target.scripted else 2):
        await user.chat(thread)
    history = await user.history(thread)
    expect(len(history) >= 2, "a checkpoint for each turn at least", history)
    return thread, history


def ids_of(history: list[Json]) -> list[str]:
    return [checkpoint_of(entry) for entry in history]


@clause("history.order", "History is whole and newest first, and begins with the current state.")
async def test_order(alice: User, check: Check) -> None:
    thread, history = await conversation(alice, 8)
    state, ids = await alice.state(thread), ids_of(history)
    expect_equal(ids[0], checkpoint_of(state), "the first entry's checkpoint")
    expect_equal(history[0]["values"], state["values"], "the first entry's values")
    expect(len(set(ids)) == len(ids), "each checkpoint once", ids)
    times = [moment(entry["created_at"]) for entry in history]
    expect(times == sorted(times, reverse=True), "the newest first", times)
    # Nothing forked, so a gap in the chain of parents is a missing entry.
    parents = [entry.get("parent_checkpoint") for entry in history]
    if any(parents) and len(ids) < 100:
        named = [parent.get("checkpoint_id") if parent else None for parent in parents]
        expect_equal(named, [*ids[1:], None], "each entry's parent to be the next entry")
    if alice.target.probe_graph:
        kept = [texts for texts in map(texts_in, history) if texts]
        for newer, older in pairwise(kept):
            expect_equal(older, newer[: len(older)], "an older entry's messages")
        expect(len(kept) == 1 or kept[-1] != kept[0], "older entries to hold less", kept[-1])
    if messages_in(state):
        older_have = bool(messages_in(history[1]))
        check.dialect("history.messages", "Do older entries keep their messages?", older_have)


@clause("history.limit", "`limit` gives that many of the newest entries.")
async def test_limit(alice: User) -> None:
    thread, history = await conversation(alice, 4)

    async def read(limit: int) -> None:
        page = await alice.history(thread, limit=limit)
        expect_equal(ids_of(page), ids_of(history)[:limit], "the checkpoints")
        expect_equal(page[0]["values"], history[0]["values"], "the newest entry's values")

    await each((1, 2, 3, 10, 11, 1000), read)


async def expect_pages(user: User, read_page: ReadPage) -> None:
    thread, history = await conversation(user, 3)

    async def walk(size: int) -> None:
        last = None
        for start in range(0, len(history) + size, size):
            page = await read_page(thread, size, last)
            expect_equal(ids_of(page), ids_of(history[start : start + size]), "the next page")
            for entry, known in zip(page, history[start:], strict=False):
                expect_equal(entry["next"], known["next"], "the entry's next nodes")
                if messages_in(entry) and messages_in(known):
                    expect_equal(texts_in(entry), texts_in(known), "the entry's messages")
            if not page:
                return
            last = page[-1]

    await each((2, 4), walk)


def posting(user: User, cursor: Callable[[Json], object]) -> ReadPage:
    async def read_page(thread: str, size: int, last: Json | None) -> list[Json]:
        return await user.history(thread, limit=size, **({"before": cursor(last)} if last else {}))

    return read_page


@clause("history.cursor.id", "History pages with a checkpoint id as `before`.")
async def test_cursor_id(alice: User) -> None:
    await expect_pages(alice, posting(alice, checkpoint_of))


@clause("history.cursor.checkpoint", "History pages with a checkpoint object as `before`.")
async def test_cursor_checkpoint(alice: User) -> None:
    await expect_pages(alice, posting(alice, lambda last: last["checkpoint"]))


@clause("history.cursor.config", "History pages with a `configurable` object as `before`.")
async def test_cursor_config(alice: User) -> None:
    await expect_pages(
        alice, posting(alice, lambda last: {"configurable": {"checkpoint_id": checkpoint_of(last)}})
    )


@clause("history.cursor.query", "History pages by GET, with `before` in the query.")
async def test_cursor_query(alice: User) -> None:
    async def read_page(thread: str, size: int, last: Json | None) -> list[Json]:
        query = f"limit={size}" + (f"&before={checkpoint_of(last)}" if last else "")
        return (
            (await alice.request("GET", path_of(thread, f"/history?{query}"))).accepted().objects()
        )

    await expect_pages(alice, read_page)


@clause(
    "history.metadata", "A metadata filter on history is applied before the limit, on every page."
)
async def test_metadata_filter(alice: User) -> None:
    thread, history = await conversation(alice, 3)
    inputs = [entry for entry in history if (entry.get("metadata") or {}).get("source") == "input"]
    if not inputs:
        raise NotObservable("history entries do not show their source")
    found = await alice.history(thread, metadata={"source": "input"}, limit=len(inputs))
    expect_equal(ids_of(found), ids_of(inputs), "the checkpoints")

    async def read_on(cursor: object) -> None:
        # A shape of cursor that fails by itself is another clause's business.
        plain = await alice.send("POST", path_of(thread, "/history"), {"before": cursor})
        if not plain.succeeded or ids_of(inputs)[0] in ids_of(plain.objects()):
            raise Unsupported("history can't be paged with this cursor")
        rest = await alice.history(thread, metadata={"source": "input"}, before=cursor)
        expect_equal(ids_of(rest), ids_of(inputs[1:]), "the checkpoints of the next page")

    newest = checkpoint_of(inputs[0])
    with suppress(Unsupported):
        await each(
            (newest, inputs[0].get("checkpoint"), {"configurable": {"checkpoint_id": newest}}),
            read_on,
        )


@clause("history.root-only", "History leaves out the checkpoints of subgraphs.")
async def test_root_only(alice: User, check: Check) -> None:
    check.needs_probe_graph()
    plain, nested = await alice.create_thread(), await alice.create_thread()
    await alice.chat(plain)
    await alice.chat(nested, script=Script(tokens=3, subgraph=1))
    history = await alice.history(nested)
    namespaces = [(entry.get("checkpoint") or {}).get("checkpoint_ns") for entry in history]
    expect(not any(namespaces), "no entry with a namespace", namespaces)
    expect_equal(len(history), len(await alice.history(plain)), "as many entries as a plain turn")
    expect_equal(ids_of(await alice.history(nested, limit=2)), ids_of(history[:2]), "a short page")


@clause("history.final", "State and history hold the answer as soon as the stream has ended.")
async def test_final_answer(alice: User) -> None:
    async def converse(read: str) -> None:
        thread = await alice.create_thread()
        for _ in range(3 if alice.target.scripted else 1):
            word = new_word()
            script = Script(tag=word, tokens=2) if alice.target.scripted else None
            await (await alice.stream(thread, word, script)).until_end()
            if read == "state":
                newest = [await alice.state(thread)]
            else:
                newest = (await alice.history(thread, limit=1 if read == "newest" else 10))[:1]
            expect(newest, "a history", newest)
            require_seen(alice, script.answer() if script else word, newest[0]["values"])

    await each(("newest", "page", "state"), converse)
