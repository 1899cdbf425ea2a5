"""Microbenchmarks of the reference's repository, filters and savers, and of the SSE reader.

pytest benchmarks --benchmark-json micro.json
threadproof report micro.json
"""

import asyncio
import json
import uuid

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint

from tests.conftest import database_server, fresh_database  # noqa: F401
from threadproof.harness import sse
from threadproof.reference_impl import configuration
from threadproof.reference_impl.business import database, filters, migrations, search, threads
from threadproof.reference_impl.business.batching import BatchedInserts
from threadproof.reference_impl.checkpoints.copying import config_at
from threadproof.reference_impl.checkpoints.durable import open_backend
from threadproof.reference_impl.checkpoints.savers import ThreadSaver

SEEDED = 4000


def new_thread(number):
    metadata = {"title": f"Chat {number}", "odd": number % 2, "ten": number // 10}
    return threads.new("alice", str(uuid.uuid4()), metadata, None)


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def settings(request):
    url = request.getfixturevalue("fresh_database")(request.param)
    return configuration.load(database=url).settings


@pytest.fixture
def business(run, settings):
    business = run(database.connect(settings.database))
    run(business.maintain(migrations.upgrade))
    run(business.transact(threads.insert, [new_thread(number) for number in range(SEEDED)]))
    yield business
    run(business.close())


@pytest.fixture
def saver(run, settings):
    async def open_saver():
        return ThreadSaver(open_backend(settings.checkpointer), "key")

    saver = run(open_saver())
    yield saver
    run(saver.backend.close())


@pytest.mark.benchmark(group="repository")
def test_create(benchmark, run, business):
    inserts = BatchedInserts(business)
    assert benchmark(lambda: run(inserts.insert(new_thread(0))))


@pytest.mark.benchmark(group="repository")
def test_patch(benchmark, run, business):
    run(business.transact(threads.insert, [new := new_thread(0)]))

    def patch():
        change = {"title": uuid.uuid4().hex}
        return change, run(business.transact(threads.patch, "alice", new.thread.id, change, None))

    change, patched = benchmark(patch)
    assert json.loads(patched.metadata)["title"] == change["title"]


@pytest.mark.benchmark(group="filters")
@pytest.mark.parametrize("wanted", [{}, {"odd": 1}, {"ten": 0}], ids=["none", "broad", "rare"])
def test_search(benchmark, run, business, wanted):
    arguments = (search.Filter("alice", wanted), search.Page())
    assert len(benchmark(lambda: run(business.run(search.search, *arguments)))) == 10


@pytest.mark.benchmark(group="filters")
def test_digests(benchmark):
    metadata = {f"key{number}": {"nested": [number, 1.0, "text"]} for number in range(10)}
    assert len(benchmark(filters.columns, metadata, None)["digests"]) == 2 * 10 * 16


def put_checkpoint(run, saver):
    versions = {"messages": saver.get_next_version(None, None)}
    values = {"messages": [AIMessage("word " * 20) for _ in range(20)]}
    checkpoint = {**empty_checkpoint(), "channel_values": values, "channel_versions": versions}
    return run(saver.aput(config_at("thread"), checkpoint, {}, versions))


@pytest.mark.benchmark(group="savers")
def test_put_checkpoint(benchmark, run, saver):
    put_checkpoint(run, saver)  # makes the tables
    assert benchmark(put_checkpoint, run, saver)["configurable"]["checkpoint_id"]


@pytest.mark.benchmark(group="savers")
def test_get_checkpoint(benchmark, run, saver):
    put_checkpoint(run, saver)
    saved = benchmark(lambda: run(saver.aget_tuple(config_at("thread"))))
    assert len(saved.checkpoint["channel_values"]["messages"]) == 20


@pytest.mark.benchmark(group="SSE reader")
@pytest.mark.parametrize("chunk_size", [100, 65536])
def test_read_1000_tokens(benchmark, chunk_size):
    data = json.dumps([{"type": "AIMessageChunk", "content": "word "}, {"pad": "x" * 500}])
    stream = f"event: messages\ndata: {data}\nid: 1\n\n".encode() * 1000
    chunks = [stream[at : at + chunk_size] for at in range(0, len(stream), chunk_size)]

    def read():
        reader = sse.Reader()
        return [sse.token_of(event) for chunk in chunks for event in reader.feed(chunk)]

    assert [token.text for token in benchmark(read)] == ["word "] * 1000
