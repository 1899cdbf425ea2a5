"""LangGraph's own conformance suite, on each saver as a graph meets it in the reference."""

import asyncio
import secrets
from collections import defaultdict

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate

from tests.reference.clients import long
from threadproof.harness.databases.connection import cursor_on, execute
from threadproof.harness.databases.storage import Address
from threadproof.reference_impl import configuration
from threadproof.reference_impl.checkpoints.durable import open_backend
from threadproof.reference_impl.checkpoints.savers import ThreadSaver


class AnyThread(BaseCheckpointSaver):
    """Does what the thread records do in the server: gives each id a key and a saver."""

    def __init__(self, backend):
        self._backend = backend
        self._keys = defaultdict(lambda: f"tp/{secrets.token_hex(16)}")

    def _saver(self, config):
        return ThreadSaver(self._backend, self._keys[config["configurable"]["thread_id"]])

    async def aget_tuple(self, config):
        return await self._saver(config).aget_tuple(config)

    def alist(self, config, **options):
        return self._saver(config).alist(config, **options)

    async def aput(self, config, *arguments):
        return await self._saver(config).aput(config, *arguments)

    async def aput_writes(self, config, *arguments, **options):
        await self._saver(config).aput_writes(config, *arguments, **options)

    async def adelete_thread(self, thread_id):
        await self._backend.delete(self._keys[thread_id])


def backend_on(url):
    return open_backend(configuration.load(checkpointer=url, environment={}).settings.checkpointer)


async def assert_conforms(url):
    backend = backend_on(url)

    @checkpointer_test(name=backend.kind)
    async def saver():
        yield AnyThread(backend)

    try:
        report = await validate(saver)
    finally:
        await backend.close()
    results = report.results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert report.passed_all_base()
    assert sum(result.tests_passed for result in results) >= 58


@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres", "mysql", long("postgres:15")])
async def test_conformance(fresh_database, kind):
    await assert_conforms(kind if kind == "memory" else fresh_database(kind))


@pytest.mark.parametrize("collation", ["utf8mb4_0900_bin", long("utf8mb4_bin")])
async def test_conformance_under_the_other_accepted_collations(fresh_database, collation):
    url = fresh_database("mysql")
    execute(Address.parse(url), f"ALTER DATABASE COLLATE {collation}")
    await assert_conforms(url)


@pytest.mark.long
async def test_mysql_reads_only_the_values_of_the_checkpoint_that_is_asked_for(fresh_database):
    url = fresh_database("mysql")
    backend = backend_on(url)
    saver, config = ThreadSaver(backend, "long"), {"configurable": {"thread_id": "long"}}
    config["configurable"]["checkpoint_ns"] = ""

    def rows_walked():
        with cursor_on(Address.parse(url)) as cursor:
            cursor.execute("SHOW GLOBAL STATUS LIKE 'Handler_read_next'")
            return int(cursor.fetchone()[1])

    try:
        for turn in range(1000):  # 300 MB, which is more than the buffer pool holds
            versions = {"large": f"{turn:08}", "small": f"{turn:08}"}
            values = {"large": [turn, bytes(300_000)], "small": [turn]}
            saved = {**empty_checkpoint(), "channel_values": values, "channel_versions": versions}
            await saver.aput(config, saved, {}, versions)
        execute(Address.parse(url), "ANALYZE TABLE checkpoints, checkpoint_blobs")
        before = rows_walked()
        assert (await saver.aget_tuple(config)).checkpoint["channel_values"] == values
        assert rows_walked() - before < 100
    finally:
        await backend.close()


@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres", "mysql"])
async def test_the_store_lists_namespaces_by_pattern(fresh_database, kind):
    backend = backend_on(kind if kind == "memory" else fresh_database(kind))
    try:
        for namespace in [("users", "ann"), ("teams", "red")]:
            await backend.store.aput(namespace, "note", {"text": "hello"})
        for pattern in [{"prefix": ("users",)}, {"prefix": ("*", "ann")}, {"suffix": ("ann",)}]:
            assert await backend.store.alist_namespaces(**pattern) == [("users", "ann")]
    finally:
        await backend.close()


async def test_replicas_take_turns_to_set_up_one_sqlite_file(tmp_path):
    for attempt in range(10):
        backends = [backend_on(f"sqlite:///{tmp_path}/{attempt}.db") for _ in range(4)]
        outcomes = await asyncio.gather(*(b.prepare() for b in backends), return_exceptions=True)
        await asyncio.gather(*(backend.close() for backend in backends))
        assert outcomes == [None] * 4
