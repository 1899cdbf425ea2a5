"""System threads, which search and count hide unless asked."""

from typing import Any

from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.suites.filters import traps
from threadproof.harness.suites.filters.corpus import Corpus
from threadproof.harness.suites.filters.oracle import Metadata, Query
from threadproof.harness.verdicts import each

HIDING: Metadata = {"system": True, "task_analysis_seat": "seat", "thread_type": "scheduler"}


@clause(
    "filters.system.which",
    "Hidden are a truthy `system`, a `task_analysis_seat` that is not blank, and a `thread_type` "
    "of system or scheduler. Nothing else is.",
)
async def test_which(alice: User) -> None:
    corpus = Corpus()
    marked = ({key: value} for key, values in traps.MARKERS.items() for value in values)
    await corpus.add_all(alice, [*marked, *traps.MARKER_DECOYS])
    await corpus.judge_all(alice, (Query(include_system=shown) for shown in (True, None, False)))


@clause(
    "filters.system.every-query",
    "System threads stay hidden on every page and under any filter, until include_system is true.",
)
async def test_every_query(alice: User, secret: str) -> None:
    corpus = Corpus()
    markers = [{}, {}, {"thread_type": "system"}, *({key: HIDING[key]} for key in HIDING)] * 2
    rows = await corpus.add_all(alice, ({"title": secret, **marker} for marker in markers))
    options: list[dict[str, Any]] = [
        {"marked": False},
        {"page_size": 3},
        {"ids": [row.id for row in rows], "marked": False},
        {"title": secret, "marked": False},
        {"metadata": {"title": secret}, "marked": False},
        {"status": "idle"},
        {"sort_by": "created_at", "sort_order": "asc"},
        *({"metadata": marker} for marker in markers[2:6]),
    ]
    await corpus.judge_all(
        alice, (Query(include_system=shown, **given) for given in options for shown in (True, None))
    )
    for row in rows[2:6]:
        await alice.get(row.id)


@clause("filters.system.patch", "A patch hides or reveals a thread, by all of its metadata.")
async def test_patch(alice: User) -> None:
    stories: list[list[Metadata]] = [
        [{}, {"system": 1}, {"note": 1}, {"system": False}],
        [{}, {"task_analysis_seat": "seat"}, {"note": 1}, {"task_analysis_seat": "\u2003\x1c"}],
        [{}, {"thread_type": "system"}, {"note": 1}, {"thread_type": "user"}],
        *([{key: value}, {"note": 1}, {key: None}, {key: value}] for key, value in HIDING.items()),
        [HIDING, {"system": ""}, {"thread_type": None}, {"task_analysis_seat": ""}],
    ]

    async def tell(number: int) -> None:
        corpus, (first, *patches) = Corpus(), stories[number]
        row = await corpus.add(alice, {"story": number, **first})
        await corpus.judge(alice, Query({"story": number}, include_system=True))
        for patch in patches:
            await corpus.patch(alice, row, patch)
            await corpus.judge(alice, Query({"story": number}))

    await each(range(len(stories)), tell, lambda number: ascii(stories[number]))
