"""LangGraph's own conformance suite, on each saver as a graph meets it in the reference."""

import secrets
from collections import defaultdict

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.conformance import checkpointer_test, validate

from tests.reference.clients import long
from threadproof.harness.databases.connection import execute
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


async def assert_conforms(url):
    settings = configuration.load(checkpointer=url, environment={}).settings
    backend = open_backend(settings.checkpointer)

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
