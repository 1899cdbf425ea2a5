"""On every database, search and count agree with Python's own == over the same metadata."""

import asyncio
import itertools
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.reference.clients import long
from threadproof.harness.lifetime import Cleanup
from threadproof.reference_impl import configuration
from threadproof.reference_impl.business import database, migrations, search, threads
from threadproof.reference_impl.business.batching import BatchedInserts

# Values that some database, or some way of comparing, takes for one another.
LOOKALIKES = [
    [None, False, 0, 0.0, -0.0, "", [], {}, "null", [None]],
    [True, 1, 1.0, "1", "true", [1], [True], [1, 2], [2, 1], [1, 1], [[1]]],
    ["a", "A", "a ", "á", "a\u0301", "a\0", "a\0b", "%", "_", "\\", "\ud800", "\ufffd", "?"],
    [2**53, 2**53 + 1, 2.0**53, 2**64, 2**64 + 1, 2.0**64, 10**23, 1e23, 0.1 + 0.2, 0.3, 5e-324],
    [{"a": 1}, {"a": True}, {"a": 1, "b": 2}, {"b": 2.0, "a": 1}, {"a": 1, "b": None}, {}],
    [" ", "\u3000", "\x1c", "\u200b", "system", "System", "scheduler", ["system"]],
]
KEYS = ["k", "K", "k ", "", "a.b", "$", '"', "\0", "\ud800", "taskId", "title"]
HIDING_KEYS = ["system", "thread_type", "task_analysis_seat"]
TITLES = ["Straße 100%", "STRASSE", "a_b", "axb", "İstanbul", "a\0b", "a\\b", "😀 "]
IDS = ["a", "A", "a ", "á", "b", "z", "é", "\uffff", "😀", "10", "9"]

any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.text() | st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@st.composite
def scenes(draw):
    """Few keys and few, similar values, so that most filters come close to matching."""
    keys = draw(st.lists(st.sampled_from(KEYS + HIDING_KEYS), min_size=1, max_size=3, unique=True))
    family = draw(st.sampled_from([*LOOKALIKES, TITLES]))
    values = st.sampled_from([*family, None, *draw(st.lists(any_json, max_size=2))])
    metadata = st.dictionaries(st.sampled_from(keys), values, max_size=3)
    ids = st.sampled_from(IDS)
    owners = st.sampled_from(["ann", "ann", "ann", "Ann"])
    first = draw(st.lists(st.tuples(st.just("write"), owners, ids, metadata), min_size=5))
    then = draw(st.lists(st.tuples(st.sampled_from(["write", "delete"]), owners, ids, metadata)))
    written = st.sampled_from([step[3] for step in first + then])
    fragment = st.sampled_from(["ss", "ß", "%", "_", "A", "\\", "\0", " ", "i̇"])
    question = st.fixed_dictionaries(
        {"metadata": written | metadata, "include_system": st.booleans()},
        optional={"ids": st.lists(ids), **({"title": fragment} if "title" in keys else {})},
    )
    page = st.builds(
        search.Page,
        st.sampled_from([100, 2]),
        st.sampled_from([0, 0, 1]),
        st.sampled_from(["updated_at", "created_at", "status", "thread_id"]),
        st.booleans(),
    )
    return first + then, draw(st.lists(st.tuples(question, page), min_size=4, max_size=8))


def is_hidden(metadata):
    seat = metadata.get("task_analysis_seat")
    return bool(
        metadata.get("system")
        or (seat.strip() if isinstance(seat, str) else seat)
        or metadata.get("thread_type") in ("system", "scheduler")
    )


def matches(thread, metadata, wanted):
    task, title = wanted.metadata.get("taskId"), metadata.get("title")
    shared = task.strip() if isinstance(task, str) else task not in (None, [], {})
    return (
        (shared or thread.owner == wanted.owner)
        and all(metadata.get(key) == value for key, value in wanted.metadata.items())
        and (wanted.include_system or not is_hidden(metadata))
        and (wanted.ids is None or thread.id in wanted.ids)
        and (
            wanted.title is None
            or (isinstance(title, str) and wanted.title.casefold() in title.casefold())
        )
    )


def paged(found, page):
    column = {"thread_id": "id"}.get(page.sort_by, page.sort_by.removesuffix("_at"))
    ordered = sorted(found, key=lambda t: (getattr(t, column), t.id), reverse=page.descending)
    return ordered[page.offset :][: page.limit]


async def play(business, steps, model):
    inserts = BatchedInserts(business)
    for action, owner, thread_id, metadata in steps:
        known, before = model.get(thread_id, (None, None))
        if action == "delete":
            await business.transact(threads.delete, owner, thread_id, 0)
            if known and known.owner == owner:
                del model[thread_id]
        elif known is None:
            new = threads.new(owner, thread_id, metadata, "taskId")
            assert await inserts.insert(new)
            model[thread_id] = new.thread, metadata
        else:
            now = await business.transact(threads.patch, known.owner, thread_id, metadata, "taskId")
            model[thread_id] = now, {**before, **metadata}


async def assert_agrees(business, model, wanted, page):
    expected = [thread for thread, metadata in model.values() if matches(thread, metadata, wanted)]
    assert await business.run(search.search, wanted, page) == paged(expected, page)
    assert await business.run(search.count, wanted) == len(expected)


@pytest.fixture(
    scope="module",
    params=[
        *("memory", "sqlite", "postgres", "mysql"),
        *map(long, ("postgres:15", "mysql:5.7", "mysql:9.6")),
    ],
)
def repository(request, database_server, tmp_path_factory):
    """A business database, and the way to run a coroutine on the loop that it belongs to."""
    with Cleanup() as cleanup, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        if request.param == "memory":
            business = database.MemoryDatabase()
        else:
            url = f"sqlite:///{tmp_path_factory.mktemp('filters') / 'threads.db'}"
            if request.param != "sqlite":
                url = database_server(request.param).scratch_database(cleanup).url
            chosen = configuration.load(database=url, environment={}).settings.database
            business = runner.run(database.connect(chosen))
            runner.run(business.maintain(migrations.upgrade))
        yield business, runner.run
        runner.run(business.close())


def test_no_filter_disagrees_with_python(repository, monkeypatch, pytestconfig):
    business, run = repository

    async def check(steps, questions):
        model = {}
        try:
            await play(business, steps, model)
            # Always by scanning, by either path, and always by the inverted index.
            for rare, (question, page) in itertools.product([0, 2, 1000], questions):
                monkeypatch.setattr(search, "RARE", rare)
                wanted = search.Filter("ann", share_by="taskId", **question)
                await assert_agrees(business, model, wanted, page)
        finally:
            for thread, _ in model.values():
                await business.transact(threads.delete, thread.owner, thread.id, 0)

    @settings(
        max_examples=200 if pytestconfig.getoption("--long") else 40,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(scenes())
    def agrees(scene):
        run(check(*scene))

    try:
        agrees()
    finally:
        search._probe_statement.cache_clear()  # it has the bound written into it


def test_a_filter_that_stops_being_rare(repository):
    business, run = repository
    owner, model = uuid.uuid4().hex, {}
    batch = []
    for index in range(search.RARE - 1):
        metadata = {"common": True, "third": index % 3, "index": index}
        batch.append(new := threads.new(owner, f"{owner}-{index}", metadata, "taskId"))
        model[new.thread.id] = new.thread, metadata
    run(business.transact(threads.insert, batch))
    filters = [{"common": 1}, {"common": 1.0, "third": 2}, {"common": 1, "third": None}]
    changes = [
        ("write", owner, f"{owner}-a", {"common": 1}),
        ("write", owner, f"{owner}-b", {"common": 1.0}),
        ("write", owner, f"{owner}-2", {"common": "1"}),
        ("delete", owner, f"{owner}-5", {}),
    ]
    for change in changes:
        run(play(business, [change], model))
        for metadata in filters:
            run(assert_agrees(business, model, search.Filter(owner, metadata), search.Page(50, 1)))
