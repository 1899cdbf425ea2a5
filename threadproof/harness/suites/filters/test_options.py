"""Order, title, and every option together."""

from collections.abc import Iterator
from random import Random
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.suites.core.stages import staged
from threadproof.harness.suites.filters import traps
from threadproof.harness.suites.filters.corpus import Corpus
from threadproof.harness.suites.filters.oracle import Metadata, Query, Row
from threadproof.harness.verdicts import expect_equal

COLUMNS = ("updated_at", "created_at", "thread_id", "status")
STATUSES = ("idle", "busy", "interrupted", "error")
GENERATED_THREADS = 36
GENERATED_QUERIES = 24


@clause(
    "filters.order", "Order is updated_at, then thread_id, descending, unless another is asked."
)
async def test_order(check: Check, alice: User) -> None:
    corpus = Corpus()
    rows = await corpus.add_all(alice, ({"odd": n % 2, "title": "Sorted"} for n in range(12)))
    for row in check.random.sample(rows, 6):  # so that no two of the orders agree
        await corpus.patch(alice, row, {"touched": True})
    ids = [row.id for row in rows]
    await corpus.judge_all(
        alice,
        [
            Query(page_size=5),
            Query({"odd": 1}, page_size=2),
            Query(ids=ids, marked=False),
            Query(marked=False),
            Query(title="sorted"),
            Query(status="idle", include_system=True),
            Query(sort_order="asc", page_size=5),
            *(Query(sort_by=column) for column in COLUMNS),
            *(
                Query(sort_by=c, sort_order=o, page_size=7)
                for c in COLUMNS
                for o in ("asc", "desc")
            ),
        ],
    )
    listed = (await alice.search())[0]
    own_time = (await alice.get(listed["thread_id"]))["updated_at"]
    expect_equal(listed["updated_at"], own_time, "the same updated_at in search as in get")


@clause("filters.title", "`title` matches a literal part of metadata.title, in any case.")
async def test_title(alice: User) -> None:
    corpus = Corpus()
    decoys: list[Metadata] = [
        {},
        {"title": None},
        {"title": 7},
        {"name": "report", "in": {"title": "report"}},
    ]
    await corpus.add_all(alice, [*({"title": title} for title in traps.TITLES), *decoys])
    await corpus.judge_all(
        alice,
        [
            *(Query(title=part) for part in traps.TITLE_PARTS),
            Query(title="report", page_size=1),
            Query(title="report", marked=False),
            *(Query({"title": title}) for title in ("Quarterly Report", "Report", "CAFE")),
        ],
    )


@clause(
    "filters.combined",
    "Metadata, status, ids, title, include_system, sorting and paging combine, and count agrees.",
)
async def test_combined(check: Check, alice: User) -> None:
    (await alice.request("POST", "/threads/count", {"metadata": alice.scope})).ok()
    corpus, random = Corpus(), check.random
    families = (traps.EMPTY, traps.TYPES, traps.NUMBERS, traps.STRINGS, traps.NESTED)
    pools: dict[str, list[Any]] = {
        key: random.sample(family, 2)
        for key, family in zip(random.sample(traps.KEYS, len(families)), families, strict=True)
    }
    pools |= {"group": ["x", "x", "y"], "title": ["Red fox", "red hen", "Blue fox"]}
    rows = await corpus.add_all(alice, (_document(random, pools) for _ in range(GENERATED_THREADS)))
    if check.target.probe_graph:
        for stage, status in (("running", "busy"), ("failed", None), ("interrupted", None)):
            thread = (await staged(alice, stage)).thread
            row = corpus.note(alice, thread, {})
            await corpus.patch(alice, row, {"group": "x", "title": "Red fox"})
            row.status = status or (await alice.get(thread))["status"]
            rows.append(row)
    generated = (_query(random, rows, pools) for _ in range(GENERATED_QUERIES))
    await corpus.judge_all(alice, [*_pairs(rows), Query(ids=[]), *generated])


def _document(random: Random, pools: dict[str, list[Any]]) -> Metadata:
    document = {key: random.choice(pool) for key, pool in pools.items() if random.random() < 0.8}
    return document | ({"system": True} if random.random() < 0.2 else {})


def _pairs(rows: list[Row]) -> Iterator[Query]:
    """Every two options together, whatever the seed."""
    options: list[dict[str, Any]] = [
        {"metadata": {"group": "x"}},
        {"ids": [row.id for row in rows[::2]]},
        {"status": "idle"},
        {"title": "FOX"},
        {"include_system": True},
        {"sort_by": "created_at", "sort_order": "asc"},
        {"page_size": 9},
    ]
    for position, one in enumerate(options):
        yield from (Query(**one, **other) for other in options[position + 1 :])
    yield from (Query({"group": "x"}, status=status) for status in STATUSES)


def _query(random: Random, rows: list[Row], pools: dict[str, list[Any]]) -> Query:
    """Conditions that some thread meets, since an empty answer would show little."""
    model = random.choice(rows)
    keys = random.sample(list(pools), random.randint(0, 3))
    options: dict[str, Any] = {
        "ids": [row.id for row in rows if row is model or random.random() < 0.7],
        "status": model.status,
        "title": random.choice(["red", "FOX", "e"]),
        "include_system": random.random() < 0.7,
        "sort_by": random.choice(COLUMNS),
        "sort_order": random.choice(["asc", "desc"]),
        "page_size": random.randint(3, 9),
    }
    chosen = {name: value for name, value in options.items() if random.random() < 0.45}
    metadata = {key: model.metadata.get(key) for key in keys}
    return Query(metadata, marked="ids" not in chosen, **chosen)
