"""Filters are the database's work, so they hold and cost the same behind many other threads."""

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.probes.tap import Tap, Traffic
from threadproof.harness.suites.core.values import moment
from threadproof.harness.suites.experiments import Experiments, Findings
from threadproof.harness.suites.filters.corpus import Corpus, expect_count
from threadproof.harness.suites.filters.oracle import Metadata, Query
from threadproof.harness.verdicts import NotObservable, each, expect, expect_equal

HAY = 1200
# Less than any row can take on the wire, and more than what differs between two tries.
BYTES_PER_ROW = 2
TRIES = 5
NEEDLE: Metadata = {"kind": "needle", "size": 2**53 + 1, "tags": ["a"], "on": True, "title": "Pin"}
STRAW: Metadata = {"kind": "hay", "size": 1.5, "tags": ["a", "b"], "dry": 1, "title": "Straw"}

Request = tuple[str, Metadata]


async def haystack(check: Check, findings: Findings) -> None:
    alice, corpus = check.account(0, "alice"), Corpus()
    needles = [row.id for row in await corpus.add_all(alice, [NEEDLE] * 3)]
    rare = [
        *(Query({key: NEEDLE[key]}) for key in ("kind", "size", "tags", "on")),
        *(Query({"dry": None}), Query(title="pin"), Query(ids=needles)),
    ]
    broad = [Query(), Query(include_system=True), Query(status="error")]
    requests: list[Request] = [
        (path, query.conditions(alice.scope) | paging)
        for query in rare + broad
        for path, paging in (("/threads/search", {"limit": 3}), ("/threads/count", {}))
    ]
    tap = check.deployment.business and check.deployment.business.tap
    before = [await least_traffic(alice, tap, request) for request in requests] if tap else []

    await corpus.add_all(alice, [STRAW] * (HAY * 9 // 10))
    await corpus.add_all(alice, [STRAW | {"system": True}] * (HAY // 10))

    with findings.on("results"):
        await corpus.judge_all(alice, rare)
        await each(broad, lambda query: expect_last_page(alice, corpus, query), str)
    with findings.on("bytes"):
        if not tap:
            raise NotObservable("this needs a tap on the business database")
        for request, few in zip(requests, before, strict=True):
            many = await least_traffic(alice, tap, request)
            expect(
                many.bytes_from_database - few.bytes_from_database < HAY * BYTES_PER_ROW,
                f"as few bytes from the database for {request} after {HAY} more threads",
                f"{few.bytes_from_database} bytes, then {many.bytes_from_database}",
            )
        await pages_through(alice, tap)
    with findings.on("round trips"):
        if not tap:
            raise NotObservable("this needs a tap on the business database")
        short, long = await pages_through(alice, tap)
        # A driver may fetch a long page in a few batches, but not row by row.
        expect(
            long.round_trips - short.round_trips < 10,
            "about as many round trips for a page of 100 threads as for a page of 1",
            f"{long.round_trips} and {short.round_trips}",
        )


async def expect_last_page(user: User, corpus: Corpus, query: Query) -> None:
    total, body = len(corpus.expected(user, query)), query.conditions(user.scope)
    await expect_count(user, body, total, f"the count of {query}")
    paging = {"limit": 10, "offset": max(total - 3, 0)}
    page = (await user.request("POST", "/threads/search", body | paging)).ok().objects()
    expect_equal(len(page), min(total, 3), "the number of threads on the last page")
    # Not simply the needles: on a coarse clock, they tie with the first of the hay.
    oldest = max(moment(thread["updated_at"]) for thread in await user.search({"kind": "needle"}))
    times = [thread["updated_at"] for thread in page]
    expect(all(moment(time) <= oldest for time in times), f"threads as old as {oldest}", times)


async def least_traffic(user: User, tap: Tap, request: Request) -> Traffic:
    """Of several tries, because the server's own chores use the same connections."""
    tries = []
    for _ in range(TRIES):
        start = tap.traffic()
        (await user.request("POST", *request)).ok()
        tries.append(tap.traffic() - start)
    return min(tries, key=lambda traffic: traffic.bytes_from_database)


async def pages_through(user: User, tap: Tap) -> tuple[Traffic, Traffic]:
    """The traffic of a short and a long page, which shows that the tap sees this server's rows."""
    short, long = [
        await least_traffic(user, tap, ("/threads/search", {"metadata": user.scope, "limit": size}))
        for size in (1, 100)
    ]
    if not long.bytes_from_database:
        raise NotObservable("searches do not pass through the tap")
    return short, long


@clause(
    "filters.scale.results",
    f"Filters, counts and the last page are right behind {HAY:,} newer threads that don't match.",
)
async def test_results(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, haystack, "results")


@clause(
    "filters.scale.pushed-down",
    "What the database sends for a search or a count does not grow with the rows left out.",
)
async def test_pushed_down(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, haystack, "bytes")


@clause("filters.scale.one-select", "A search asks for its page at once, not thread by thread.")
async def test_one_select(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, haystack, "round trips")
