"""A thread matches when `metadata.get(key) == value` in Python."""

from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.reply import REFUSALS
from threadproof.harness.client.user import new_id
from threadproof.harness.suites.filters import traps
from threadproof.harness.suites.filters.corpus import Corpus
from threadproof.harness.suites.filters.oracle import Query
from threadproof.harness.verdicts import Unsupported, expect, expect_equal


async def tell_apart(user: User, values: list[Any]) -> None:
    """Store each value on a thread of its own, then search for each."""
    corpus = Corpus()
    await corpus.add(user, {})
    await corpus.add_all(user, ({"value": value} for value in values))
    await corpus.judge_all(user, (Query({"value": value}) for value in values))


@clause("filters.null", "A null filter matches a stored null and a missing key, and nothing else.")
async def test_null(alice: User) -> None:
    corpus = Corpus()
    documents: list[dict[str, Any]] = [{}, {"other": None}, {"other": 1}]
    documents += ({"value": value} for value in traps.EMPTY)
    ids = [row.id for row in await corpus.add_all(alice, documents)]
    await corpus.judge_all(
        alice,
        [
            *(Query({"value": value}) for value in traps.EMPTY),
            Query({"value": None, "other": None}, page_size=2),
            Query({"value": None, "other": 1}),
            Query({"value": None}, ids=ids, marked=False),
        ],
    )


@clause("filters.types", 'True, 1 and 1.0 match each other, and none of them matches "1".')
async def test_types(alice: User) -> None:
    await tell_apart(alice, traps.TYPES)


@clause("filters.numbers", "Integers of any size, and floats to their last digit, compare exactly.")
async def test_numbers(check: Check, alice: User) -> None:
    await tell_apart(alice, [*traps.NUMBERS, *(check.random.random() for _ in range(4))])


@clause("filters.strings", "Strings compare exactly: case, accents, spaces, wildcards and length.")
async def test_strings(alice: User) -> None:
    await tell_apart(alice, traps.STRINGS)


@clause("filters.nested", "Lists and objects match by equality, never by containment or by text.")
async def test_nested(alice: User) -> None:
    await tell_apart(alice, traps.NESTED)


@clause("filters.keys", "Any string is a key, compared exactly and never read as a path.")
async def test_keys(check: Check, alice: User) -> None:
    corpus = Corpus()
    await corpus.add_all(alice, [*({key: "v"} for key in traps.KEYS), *traps.PATH_DECOYS])
    absent = [Query({key: None}) for key in ("a.b", "", *check.random.sample(traps.KEYS, 4))]
    await corpus.judge_all(alice, [*(Query({key: "v"}) for key in traps.KEYS), *absent])


@clause("filters.ids", "Thread ids that differ in case, accents or spaces are different threads.")
async def test_ids(alice: User, secret: str) -> None:
    corpus, stem = Corpus(), new_id()
    ids = [stem + end for end in ("cafe", "Cafe", "caf\u00e9", "cafe ", "caf_")]
    for thread in ids:
        reply = await alice.try_create(thread, {"called": thread})
        if reply.status not in REFUSALS:
            expect_equal(reply.ok().object()["thread_id"], thread, "a new thread with the id")
            corpus.note(alice, thread, {"called": thread})
    if len(corpus.rows) < 2:
        raise Unsupported("the server refuses thread ids that are not UUIDs")
    unknown = [stem, stem + "CAFE", stem + "%"]
    await corpus.judge_all(
        alice, (Query(ids=[one], marked=False) for one in [*corpus.rows, *unknown])
    )

    first, *others = corpus.rows
    await alice.chat(first, secret)
    said = await alice.texts(first)
    for thread in others:
        expect_equal((await alice.get(thread))["metadata"]["called"], thread, "the thread")
        state = await alice.state(thread)
        expect(not state.get("values"), f"nothing of {first!a} in {thread!a}", state)
        await alice.delete(thread)
    expect_equal(await alice.texts(first), said, "the conversation, after its neighbours' deletion")


@clause("filters.many-conditions", "No condition is dropped, however many a filter has.")
async def test_many_conditions(alice: User) -> None:
    corpus = Corpus()
    wanted = {f"key{n:02}": [n, f"text{n}", n + 0.5, [n]][n % 4] for n in range(24)}
    await corpus.add_all(alice, [wanted, *({**wanted, key: "other"} for key in wanted)])
    backwards = dict(reversed(wanted.items()))
    await corpus.judge_all(alice, [Query(wanted), Query(backwards, marked=False)])


@clause("filters.after-patch", "Filters see a patch at once: new values match, and old ones don't.")
async def test_after_patch(alice: User) -> None:
    corpus = Corpus()
    first = {"value": "first", "kept": 1, "title": "Old name"}
    row, _ = await corpus.add_all(alice, [first, first])
    before: Any = first["value"]
    for value in ("First", None, 1, "1", {"a": 1, "b": 2}, [1, 2], [1], 2**53 + 1, "first"):
        await corpus.patch(alice, row, {"value": value})
        await corpus.judge_all(
            alice, [Query({"value": value, "kept": 1}), Query({"value": before})]
        )
        before = value
    await corpus.patch(alice, row, {"title": "New name", "added": True})
    copy = await alice.make(f"/threads/{row.id}/copy", None)
    if copy.succeeded:
        corpus.note(alice, copy.object()["thread_id"], copy.object()["metadata"])
    added = [Query({"added": value}) for value in (1, None)]
    await corpus.judge_all(alice, [Query(title="old"), Query(title="new"), *added])
