"""Search and count, against a plain oracle. Each search is confined to this check's threads."""

from itertools import combinations
from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Json, User
from threadproof.harness.client.user import new_id
from threadproof.harness.suites.core.population import (
    CHOICES,
    SORT_KEYS,
    Population,
    Query,
    expect_sorted,
    populate,
)
from threadproof.harness.suites.core.stages import new_word, staged
from threadproof.harness.suites.core.values import moment
from threadproof.harness.verdicts import each, expect, expect_equal, together

STATUSES = ("idle", "busy", "interrupted", "error")
CROWD = 115  # more than the 100 rows at which servers tend to stop looking


def metadata_queries(check: Check, people: Population) -> list[Query]:
    singles: list[Query] = [{key: value} for key, values in CHOICES.items() for value in values]
    several = [
        {key: record["metadata"][key] for key in keys}
        for record in list(people.records.values())[:4]
        for width in (2, 3, 4)
        for keys in check.random.sample(list(combinations(CHOICES, width)), 1)
    ]
    spoilt = [{**match, key: "nothing"} for match in several[2:3] for key in (*match, "absent")]
    misses = [{"colour": "re"}, {"colour": "%"}, {"absent": "red"}, {"size": 3}]
    return [{"metadata": filter} for filter in (*singles, *several, *spoilt, *misses)]


@clause("search.metadata", "A metadata filter finds exactly the threads that have all its values.")
async def test_metadata_filter(alice: User, check: Check) -> None:
    people = await populate(check, alice)
    await each([{}, *metadata_queries(check, people)], people.judge)


@clause("search.nested", "A null or nested filter is applied, in whichever dialect.")
async def test_dialect_filters(alice: User, check: Check) -> None:
    stored: dict[str, Any] = {
        "null": None, "text": "Abc", "one": 1, "list": [1, 2], "object": {"a": 1, "b": 2},
        "another list": [3], "another object": {"a": 2},
    }  # fmt: skip
    made = await together(
        alice.create_thread(), *(alice.create_thread(metadata={"v": v}) for v in stored.values())
    )
    names = dict(zip(made, ["missing", *stored], strict=True))
    # The filter, what it must match, what it may match, and the question that this settles.
    cases: dict[str, tuple[Any, set[str], set[str], str]] = {
        "null": (None, set(), {"missing", "null"}, "Does a null filter match a missing key?"),
        "list": ([1, 2], {"list"}, set(), ""),
        "object": ({"b": 2, "a": 1}, {"object"}, set(), ""),
        "sublist": ([1], set(), {"list"}, "Does a list filter match a longer list?"),
        "subobject": ({"a": 1}, set(), {"object"}, "Does an object filter match a larger object?"),
        "case": ("abc", set(), {"text"}, "Do filters ignore case?"),
        "digits": ("1", set(), {"one"}, 'Does "1" match 1?'),
        "true": (True, set(), {"one"}, "Does true match 1?"),
    }

    async def search(name: str) -> None:
        value, must, may, question = cases[name]
        found = {names.get(id, id) for id in await alice.found({"v": value})}
        expect(must <= found <= must | may, f"{sorted(must)}, and at most {sorted(may)}", [*found])
        if question:
            check.dialect(f"filter.{name}", question, min(may) in found)
        await alice.expect_count(len(found), {"v": value})

    await each(cases, search)


@clause("search.ids", "An `ids` filter finds exactly those threads.")
async def test_ids_filter(alice: User, check: Check) -> None:
    people = await populate(check, alice, 14)
    ids = list(people.records)
    chosen = [ids[:1], ids[3:6], ids[1:], [new_id()], [ids[0], new_id(), ids[0]]]
    await each([{"ids": some} for some in chosen], people.judge)
    alone = (await alice.request("POST", "/threads/search", {"ids": ids[:2]})).accepted()
    expect_equal(sorted(t["thread_id"] for t in alone.objects()), sorted(ids[:2]), "the threads")


@clause("search.status", "A `status` filter finds exactly the threads with that status.")
async def test_status_filter(alice: User, check: Check) -> None:
    people = await populate(check, alice, 3, stages=True)

    async def search(status: str) -> None:
        await people.judge({"status": status})
        alone = (await alice.request("POST", "/threads/search", {"status": status})).accepted()
        ours = [t["status"] for t in alone.objects() if t["thread_id"] in people.records]
        expect(set(ours) <= {status}, f"only {status} threads", ours)
        await people.count_agrees({"status": status})

    await each(STATUSES, search)


@clause("search.values", "A `values` filter is applied, also among threads that have never run.")
async def test_values_filter(alice: User) -> None:
    ran, _, _ = await together(*(staged(alice, s) for s in ("finished", "finished", "new")))
    filters: list[tuple[Query, list[str]]] = [({"absent": new_word()}, [])]
    if seen := (await alice.state(ran.thread))["values"].get("thread_seen"):
        filters += [({"thread_seen": seen}, [ran.thread]), ({"thread_seen": new_word()}, [])]

    async def search(case: tuple[Query, list[str]]) -> None:
        expect_equal(await alice.found(values=case[0]), case[1], "the threads")
        await alice.expect_count(len(case[1]), values=case[0])

    await each(filters, search)


@clause("search.sort", "`sort_by` and `sort_order` are applied.")
async def test_sort(alice: User, check: Check) -> None:
    people = await populate(check, alice, 8, stages=True)

    async def sort(key: str) -> None:
        rising, falling = [await alice.search(sort_by=key, sort_order=o) for o in ("asc", "desc")]
        for listed, order in ((rising, "asc"), (falling, "desc")):
            expect_equal(len(listed), len(people.records), "the number of threads")
            expect_sorted(listed, key, order)
        expect_equal(falling[0][key], rising[-1][key], f"the first {key} when descending")

    await each(SORT_KEYS, sort)
    listed = await alice.search()
    newest = [key for key in SORT_KEYS[:2] if is_falling([moment(t[key]) for t in listed])]
    check.dialect("search.order", "Default order", f"{newest[0]} desc" if newest else "other")


@clause("search.sort.half", "`sort_by` and `sort_order` each apply without the other.", "SHOULD")
async def test_half_a_sort(alice: User, check: Check) -> None:
    await populate(check, alice, 8)
    times = [moment(thread["created_at"]) for thread in await alice.search(sort_by="created_at")]
    expect(is_falling(times) or is_falling(times[::-1]), "created_at in either order", times)
    listed = await alice.search(sort_order="asc")
    columns = [[moment(thread[key]) for thread in listed] for key in SORT_KEYS[:2]]
    expect(any(is_falling(times[::-1]) for times in columns), "the oldest first", columns)


def is_falling(values: list[Any]) -> bool:
    return values == sorted(values, reverse=True)


@clause("search.count", "Count agrees with search.")
async def test_count(alice: User, check: Check) -> None:
    people = await populate(check, alice)
    await each([{}, *metadata_queries(check, people)], people.judge_count)
    everything = (await alice.request("POST", "/threads/count", {})).accepted().json()
    total = everything["count"] if isinstance(everything, Json) else everything
    expect(total >= len(people.records), f"at least {len(people.records)} with no filter", total)


@clause("search.count.ids", "A count that accepts an `ids` filter applies it.")
async def test_count_ids(alice: User, check: Check) -> None:
    people = await populate(check, alice, 6)
    some = list(people.records)[:3]
    queries: list[Query] = [{"ids": some}, {"ids": some, "metadata": {"done": True}}]
    await each(queries, people.judge_count)


@clause("search.paging", "Paging visits each thread once, however deep, also when sort keys tie.")
async def test_paging(alice: User, check: Check) -> None:
    records: dict[str, Json] = {}

    async def create(position: int) -> None:
        metadata = {"rare": position % 55 == 0, "half": position % 2}
        record = (await alice.try_create(metadata=metadata)).ok().object()
        records[record["thread_id"]] = record

    await each(range(CROWD), create, "thread {}".format)
    people = Population(alice, records)
    walks: list[tuple[Query, int]] = [
        ({}, 10),
        ({}, 100),
        ({}, CROWD + 5),
        ({"metadata": {"rare": True}}, 1),
        ({"metadata": {"half": 1}}, 13),
        *(({"sort_by": key, "sort_order": "asc"}, 25) for key in SORT_KEYS),
        ({"sort_by": "status", "sort_order": "desc"}, 17),
    ]
    await each(walks, lambda walk: people.judge_pages(*walk))
    await each([{}, {"metadata": {"half": 0}}], people.count_agrees)
    await people.judge({"metadata": {"half": 0}})
    unlimited = [await alice.found(limit=None), await alice.found(limit=None, offset=3)]
    expect(
        unlimited[0][3:4] == unlimited[1][:1], "an offset that applies without a limit", unlimited
    )
    await each(records, alice.delete)
    expect_equal(await alice.found(), [], "the threads left after deleting each")
    alice.made.clear()


@clause("search.paging.extremes", "A huge limit or offset gives a true page or a 4xx, not a 5xx.")
async def test_paging_extremes(alice: User) -> None:
    thread = await alice.create_thread()

    async def search(options: Query) -> None:
        wanted = [] if options.get("offset") or options.get("limit") == 0 else [thread]
        expect_equal(await alice.found(**options), wanted, "the threads")

    huge = (1000, 2**31, 2**32, 2**63 - 1, 2**63, 2**64)
    await each([{"offset": 1}, *({key: n} for key in ("offset", "limit") for n in huge)], search)


@clause("search.combined", "All filters apply together, before sorting and paging, in any order.")
async def test_combinations(alice: User, check: Check) -> None:
    people, random = await populate(check, alice, 16, stages=True), check.random
    ids = list(people.records)

    def query(parts: tuple[str, ...]) -> Query:
        key = random.choice(("shade", "done"))
        options: dict[str, Query] = {
            "metadata": {"metadata": {key: random.choice(CHOICES[key])}},
            "ids": {"ids": random.sample(ids, len(ids) * 2 // 3)},
            "status": {"status": "idle"},
            "sort": {
                "sort_by": random.choice(SORT_KEYS),
                "sort_order": random.choice(("asc", "desc")),
            },
        }
        chosen = [option for part in parts for option in options[part].items()]
        return dict(random.sample(chosen, len(chosen)))

    async def walk(case: tuple[Query, int]) -> None:
        await people.judge_pages(*case)
        if "ids" not in case[0]:  # count has no such filter in the SDKs
            await people.count_agrees({k: v for k, v in case[0].items() if "sort" not in k})

    parts = ("metadata", "ids", "status", "sort")
    mixes = [mix for width in range(1, 5) for mix in combinations(parts, width)]
    await each([(query(mix), random.randint(3, 6)) for mix in mixes], walk)


@clause("search.unfiltered", "A search with no filter lists the user's newest threads.")
async def test_unfiltered(alice: User, check: Check) -> None:
    await populate(check, alice, 4)
    made = await alice.get(await alice.create_thread())
    body = {"limit": 20, "sort_by": "created_at", "sort_order": "desc"}
    listed = (await alice.request("POST", "/threads/search", body)).accepted().objects()
    # On a shared server, a full page of newer threads is no fault.
    crowded = len(listed) == 20 and moment(listed[-1]["created_at"]) >= moment(made["created_at"])
    ids = [thread["thread_id"] for thread in listed]
    expect(crowded or made["thread_id"] in ids, f"{made['thread_id']} among the newest", ids)
    (await alice.request("POST", "/threads/search", {})).ok().objects()

    async def sort(case: tuple[str, str]) -> None:
        body = {"limit": 4, "sort_by": case[0], "sort_order": case[1]}
        page = (await alice.request("POST", "/threads/search", body)).accepted().objects()
        expect_equal(len(page), 4, "the number of threads")
        expect_sorted(page, *case)

    await each([(key, order) for key in SORT_KEYS[:2] for order in ("asc", "desc")], sort)


@clause("search.fresh", "Search and count follow each create, patch and delete at once.")
async def test_search_is_fresh(alice: User) -> None:
    async def follow(ask: str) -> None:
        async def expect_found(value: str, *wanted: str) -> None:
            if ask == "search":
                expect_equal(await alice.found({ask: value}), [*wanted], f"threads with {value}")
            else:
                expect_equal(await alice.count({ask: value}), len(wanted), f"count of {value}")

        await expect_found("old")
        thread = await alice.create_thread(metadata={ask: "old"})
        await expect_found("old", thread)
        await expect_found("new")
        await alice.patch(thread, {ask: "new"})
        await expect_found("old")
        await expect_found("new", thread)
        await alice.delete(thread)
        await expect_found("new")

    await each(("search", "count"), follow)
