"""SIGKILL at random moments under load loses no acknowledged write and leaves no run stuck."""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

import httpx
import pytest

from tests.reference.clients import (
    PATIENCE,
    answer,
    async_http,
    contents,
    eventually,
    http,
    says,
)
from tests.reference.forked import ForkedServer
from threadproof.cli.serve import PROBE_GRAPH
from threadproof.reference_impl import configuration

pytestmark = pytest.mark.long
KILLS = 50
CLIENTS = 6
LEASE_SECONDS = 5
TOKENS = 5


@dataclass
class Promised:
    """What the server has acknowledged of one thread."""

    id: str
    metadata: dict
    runs: dict = field(default_factory=dict)  # the port of the server that took each run
    answers: list = field(default_factory=list)
    delete_sent: bool = False
    deleted: bool = False

    @property
    def path(self):
        return f"/threads/{self.id}"


class Load:
    """Clients that work on the few newest threads, so that their runs contend."""

    def __init__(self):
        self.threads = []
        self.acknowledged = Counter()
        self.made_before_last_kill = 0
        self.stopping = False
        self._random = random.Random(1)
        self._names = (f"n{number}" for number in itertools.count())

    async def work(self, client):
        actions = [self.create, self.patch, self.run, self.run_in_background, self.delete]
        while not self.stopping:
            # Seldom an older one: a dead run may hold it, and nothing would finish meanwhile.
            first = self.made_before_last_kill if self._random.random() < 0.9 else 0
            recent = [thread for thread in self.threads[first:][-6:] if not thread.delete_sent]
            (action,) = self._random.choices(actions, [4, 5, 4, 2, 1]) if recent else [self.create]
            thread = self._random.choice(recent or [None])
            try:
                await action(client, thread, next(self._names))
                self.acknowledged[action.__name__] += 1
                self.acknowledged[client.base_url.port] += 1
            except httpx.TimeoutException:
                raise
            except httpx.TransportError:
                await asyncio.sleep(0.1)
            except httpx.HTTPStatusError as refusal:
                assert refusal.response.status_code == 404 and thread.delete_sent
            await asyncio.sleep(self._random.uniform(0, 0.02))

    async def create(self, client, _, name):
        body = {"thread_id": name, "metadata": {name: "created"}}
        (await client.post("/threads", json=body)).raise_for_status()
        self.threads.append(Promised(name, body["metadata"]))

    async def patch(self, client, thread, name):
        (await client.patch(thread.path, json={"metadata": {name: 1}})).raise_for_status()
        thread.metadata[name] = 1

    async def run(self, client, thread, name):
        path = f"{thread.path}/runs/stream"
        async with client.stream("POST", path, json=_turn(name)) as stream:
            _note_run(client, thread, stream)
            if b'{"status":"success"}' in await stream.aread():
                thread.answers.append(answer(tag=name, tokens=TOKENS))
                self.acknowledged["answer"] += 1

    async def run_in_background(self, client, thread, name):
        _note_run(client, thread, await client.post(f"{thread.path}/runs", json=_turn(name)))

    async def delete(self, client, thread, _):
        thread.delete_sent = True
        (await client.delete(thread.path)).raise_for_status()
        thread.deleted = True


def _turn(name):
    return {"input": says(tag=name, tokens=TOKENS, pace=0.01), "metadata": {"tag": name}}


def _note_run(client, thread, response):
    run_id = response.raise_for_status().headers["content-location"].rpartition("/")[2]
    thread.runs[run_id] = client.base_url.port


async def kill_under_load(victim, urls, headers, load):
    port, moments = httpx.URL(urls[0]).port, random.Random(2)

    async def work(url):
        async with async_http(url, headers) as client:
            await load.work(client)

    async with asyncio.TaskGroup() as clients:
        for url in itertools.islice(itertools.cycle(urls), CLIENTS):
            clients.create_task(work(url))
        for _ in range(KILLS):
            # Counted in work done, so that a busy machine proves as much as a quiet one.
            under_way = load.acknowledged + Counter({port: moments.randint(3, 10), "answer": 1})
            async with asyncio.timeout(PATIENCE):
                while not load.acknowledged >= under_way:
                    await asyncio.sleep(0.01)
            await asyncio.sleep(moments.uniform(0, 0.2))
            await asyncio.to_thread(victim.kill)
            load.made_before_last_kill = len(load.threads)
            await asyncio.to_thread(victim.start)
        load.stopping = True


def assert_kept(client, thread, survivor):
    """Gives the thread's runs."""
    record = client.get(thread.path)
    if thread.deleted or (thread.delete_sent and record.status_code == 404):
        assert record.status_code == 404
        assert client.post("/threads/count", json={"metadata": thread.metadata}).json() == 0
        return []
    assert record.json()["metadata"].items() >= thread.metadata.items()
    assert client.post("/threads/count", json={"metadata": thread.metadata}).json() == 1
    runs = client.get(f"{thread.path}/runs?limit=1000").json()
    status = {run["run_id"]: run["status"] for run in runs}
    assert status.keys() >= thread.runs.keys()
    assert set(status.values()) <= {"success", "error"}
    assert all(status[run] == "success" for run, port in thread.runs.items() if port == survivor)
    if not runs:
        return []

    last = {"input": says(tokens=1), "multitask_strategy": "reject"}
    said = contents(client.post(f"{thread.path}/runs/wait", json=last).raise_for_status().json())
    succeeded = [run["metadata"]["tag"] for run in runs if run["status"] == "success"]
    for tag in succeeded:
        asked = said.index(contents(_turn(tag)["input"])[0])
        assert said[asked + 1] == answer(tag=tag, tokens=TOKENS)
    assert set(thread.answers) <= {answer(tag=tag, tokens=TOKENS) for tag in succeeded}
    # Two runs at once would each have gone on from one checkpoint.
    brief = {"limit": 1000, "select": ["parent_checkpoint_id"]}
    history = client.post(f"{thread.path}/history", json=brief).json()
    parents = [state["parent_checkpoint_id"] for state in history if state["parent_checkpoint_id"]]
    assert len(parents) == len(set(parents))
    return runs


def column(store, query):
    with store.cursor() as cursor:
        cursor.execute(query)
        return {value.decode() if isinstance(value, bytes) else value for (value,) in cursor}


def orphaned_checkpoints(deployment):
    stored = column(deployment.checkpoints, "SELECT DISTINCT thread_id FROM checkpoints")
    return stored - column(deployment.business, "SELECT state_key FROM tp_threads")


def in_place_of(deployment):
    """The deployment's server ends, and one on its port and its databases follows."""
    deployment.server.terminate()
    loaded = configuration.load(
        database=deployment.business.location.url,
        port=httpx.URL(deployment.url).port,
        graph=PROBE_GRAPH,
        share_by="taskId",
        environment={"THREADPROOF_RUNS__LEASE_SECONDS": str(LEASE_SECONDS)},
    )
    return ForkedServer(loaded.settings, deployment.server.log)


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("storage", ["postgres", "mysql"])
def test_sigkill_under_load(serve, storage, replicas):
    load = Load()
    with ExitStack() as stack:
        deployment = stack.enter_context(serve(storage, runs__lease_seconds=LEASE_SECONDS))
        client = stack.enter_context(http(deployment))
        victim = in_place_of(deployment)
        victim.start()
        stack.callback(victim.kill)
        urls, survivor = [deployment.url], None
        if replicas == 2:
            other = stack.enter_context(deployment.server.replica())
            urls.append(other.url)
            survivor = httpx.URL(other.url).port
            hangs = {"input": says(delay=3600), "if_not_exists": "create"}
            witness = client.post(f"{other.url}/threads/witness/runs", json=hangs)

        asyncio.run(kill_under_load(victim, urls, deployment.users[0].headers, load))

        if replicas == 2:
            assert client.get(witness.headers["content-location"]).json()["status"] == "running"
            client.delete("/threads/witness").raise_for_status()
        # Read from the side, so that no request prompts the recovery.
        unfinished = "SELECT id FROM tp_runs WHERE status IN ('pending', 'running')"
        eventually(lambda: not column(deployment.business, unfinished), "every run has ended")
        eventually(lambda: not orphaned_checkpoints(deployment), "deleted threads are purged")
        assert client.post("/threads/count", json={"status": "busy"}).json() == 0
        runs = [run for thread in load.threads for run in assert_kept(client, thread, survivor)]
        assert "Traceback" not in deployment.server.log.read_text()

    outcomes = Counter(run["status"] for run in runs)
    writes = {name: count for name, count in load.acknowledged.items() if isinstance(name, str)}
    print(f"{KILLS} kills; acknowledged: {writes}; runs on record: {dict(outcomes)}")
    assert outcomes["error"] >= KILLS / 5, "too few kills met a live run to prove anything"
    assert outcomes["success"] >= KILLS / 5
