"""Metadata reads back as written, or the write is refused. No stored value breaks a request."""

from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.suites.core.stages import settled
from threadproof.harness.suites.core.values import expect_metadata
from threadproof.harness.verdicts import Unsupported, each, expect, expect_equal

Metadata = dict[str, Any]


def keyed(*values: Any) -> Metadata:
    return {f"key{position}": value for position, value in enumerate(values)}


async def write(user: User, route: str, metadata: Metadata) -> tuple[str, Reply]:
    thread = new_id()
    if route == "create":
        reply = await user.try_create(thread, metadata)
        return (reply.object()["thread_id"] if reply.succeeded else thread), reply
    thread = await user.create_thread(thread)
    return thread, await user.request("PATCH", path_of(thread), {"metadata": metadata})


async def survives(user: User, route: str, metadata: Metadata) -> None:
    """Write it all at once. If that is refused, find out which entries the server does take."""
    thread, reply = await write(user, route, metadata)
    if reply.succeeded:
        if reply.body:
            expect_metadata(reply.object(), metadata)
        await still_works(user, thread, metadata, with_a_run=route == "create")
        return
    after = await user.request("GET", path_of(thread))
    stored = after.succeeded and metadata.keys() & after.object()["metadata"].keys()
    expect(not stored, "a refused write to store nothing", str(after))
    if len(metadata) == 1:
        raise Unsupported(f"the server refuses such metadata: {reply}")
    await each(metadata.items(), lambda entry: survives(user, route, dict([entry])))


async def still_works(user: User, thread: str, metadata: Metadata, with_a_run: bool) -> None:
    async def search(filter: Metadata) -> None:
        listed = [found for found in await user.search(filter) if found["thread_id"] == thread]
        expect_equal(len(listed), 1, "times that a search finds this thread")
        expect_metadata(listed[0], metadata)

    async def count() -> None:
        await user.count()

    async def patch() -> None:
        await user.patch(thread, {"later": True})
        expect_metadata(await user.get(thread), metadata)

    async def copy() -> None:
        expect_metadata(await user.get(await user.copy(thread)), metadata)

    async def run() -> None:
        await user.chat(thread)
        await user.state(thread)
        await user.history(thread)
        expect_metadata(await settled(user, thread), metadata)

    expect_metadata(await user.get(thread), metadata)
    if not with_a_run:
        await each([{}], search)
        return
    # What a null or a nested filter matches is a dialect.
    plain = [{k: v} for k, v in metadata.items() if isinstance(v, str | int | float)]
    await each([{}, *plain], search)
    await each((count, patch, copy, run), lambda step: step(), lambda step: step.__name__)


async def round_trip(user: User, metadata: Metadata) -> None:
    await each(("create", "patch"), lambda route: survives(user, route, metadata))


@clause("metadata.text", "Text in metadata is kept exactly, or refused.")
async def test_text(alice: User) -> None:
    unicode = (
        "Café 漢字 שלום",
        "😀👩‍👩‍👧",
        "e\u0301 \ufb01 \u212b",
        "a\u2028b\u2029c\x85",
        "\ufeffa",
    )
    spacing = ("", " padded ", "a\r\nb\tc\n", "\x01\x1b[0m\x7f")
    syntax = ("'\"\\ %s %_ $1 ; --", "<b>&amp;</b>", "\\u0000 \\n", '{"a": 1}')
    lookalikes = ("007", "1e3", "true", "null", "2020-01-02T03:04:05.000Z", new_id().upper())
    await round_trip(alice, keyed(*unicode, *spacing, *syntax, *lookalikes))


@clause("metadata.nul", "A NUL character in metadata is kept, or refused.")
async def test_nul(alice: User) -> None:
    await round_trip(alice, {**keyed("a\0b", "\0", {"inner": ["x\0"]}), "nul\0key": 1})


@clause("metadata.surrogates", "A lone surrogate in metadata is kept, or refused.")
async def test_surrogates(alice: User) -> None:
    await round_trip(alice, keyed("a\ud800b", ["\udfff"]))


@clause("metadata.numbers", "Numbers and booleans in metadata are kept exactly, or refused.")
async def test_numbers(alice: User, check: Check) -> None:
    doubles = [check.random.random() * 10 ** check.random.randint(-12, 12) for _ in range(24)]
    integers = (0, -1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63))
    floats = (0.1 + 0.2, 1.5, 1e23, 1e-9, 5e-324, 1.7976931348623157e308)
    await round_trip(alice, keyed(True, False, *integers, *floats, doubles))


@clause("metadata.huge-integers", "Integers beyond 64 bits are kept exactly, or refused.")
async def test_huge_integers(alice: User) -> None:
    await round_trip(alice, keyed(2**64 + 1, 2**70 + 1, -(10**30) - 1, {"inner": [2**80 + 1]}))


@clause("metadata.structures", "Lists, objects and nulls in metadata are kept, or refused.")
async def test_structures(alice: User) -> None:
    deep: Any = "bottom"
    for level in range(12):
        deep = [deep] if level % 2 else {"down": deep}
    mixed = [3, 1, 1, "1", True, None, [], {}, {"a": None}]
    await round_trip(alice, keyed(None, [], {}, ["one"], mixed, {"b": {}, "a": [[]]}, deep))


@clause("metadata.keys", "Any string is a metadata key, or is refused.")
async def test_keys(alice: User) -> None:
    keys = (
        "",
        " a",
        "a",
        "A",
        "a.b",
        "a b",
        "$.a[0]",
        'a"b\\',
        "a'b",
        "ключ",
        "1",
        "_a",
        "k" * 200,
    )
    await round_trip(alice, {key: f"value{position}" for position, key in enumerate(keys)})


@clause("metadata.large", "Large metadata is kept whole, or refused.")
async def test_large(alice: User) -> None:
    async def keep(metadata: Metadata) -> None:
        for route in ("create", "patch"):
            thread, reply = await write(alice, route, metadata)
            reply.accepted()
            expect_metadata(await alice.get(thread), metadata)
            for found in await alice.search():
                if found["thread_id"] == thread:
                    expect_metadata(found, metadata)

    sizes: dict[str, Metadata] = {
        "a long title": {"title": "t" * 300 + "end"},
        "5,000 characters": keyed("é" * 5000 + "end"),
        "70,000 characters": keyed("x" * 70_000 + "end"),
        "60 keys": keyed(*range(60)),
        "a list of 300": keyed(list(range(300))),
    }
    await each(sizes, lambda size: keep(sizes[size]))
