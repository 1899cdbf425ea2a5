"""The savers that graphs see. A graph knows the client's id; the store, the server's own key."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
)
from langgraph.checkpoint.memory import InMemorySaver

from threadproof.reference_impl.checkpoints import copying
from threadproof.reference_impl.checkpoints.backend import Backend, Journal, Place, Saver
from threadproof.reference_impl.checkpoints.durable import from_a_node_thread


def _renamed(config: RunnableConfig, thread_id: str) -> RunnableConfig:
    return {**config, "configurable": {**config["configurable"], "thread_id": thread_id}}


def _seen_as(saved: CheckpointTuple, config: RunnableConfig) -> CheckpointTuple:
    thread_id = config["configurable"]["thread_id"]
    parent = _renamed(saved.parent_config, thread_id) if saved.parent_config else None
    return saved._replace(config=_renamed(saved.config, thread_id), parent_config=parent)


class ThreadSaver(BaseCheckpointSaver[str]):
    """Reaches one thread's checkpoints, whatever id a config names."""

    def __init__(self, backend: Backend, key: str) -> None:
        self.backend = backend
        self.key = key
        self._loop = asyncio.get_running_loop()

    def stored(self, config: RunnableConfig) -> RunnableConfig:
        return _renamed(config, self.key)

    async def _write[T](self, work: Callable[[Saver], Awaitable[T]]) -> T:
        return await self.backend.with_saver(work)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await self.backend.with_saver(lambda saver: saver.aget_tuple(self.stored(config)))
        return _seen_as(saved, config) if saved else None

    async def _all(self, config: RunnableConfig | None, **options: Any) -> list[CheckpointTuple]:
        assert config, "a thread's saver lists that thread alone"
        found = await copying.listed(self.backend, self.stored(config), **options)
        return [_seen_as(saved, config) for saved in found]

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._all(config, **options):
            yield saved

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        arguments = (self.stored(config), self.backend.for_storing(checkpoint), metadata)
        saved = await self._write(lambda saver: saver.aput(*arguments, new_versions))
        return _renamed(saved, config["configurable"]["thread_id"])

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        stored = self.stored(config)
        await self._write(lambda saver: saver.aput_writes(stored, writes, task_id, task_path))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        stored = self.stored(config)
        return await self.backend.with_saver(
            lambda saver: saver.aget_delta_channel_history(config=stored, channels=channels)
        )

    def get_next_version(self, current: str | None, channel: None) -> str:
        return InMemorySaver.get_next_version(self, current, channel)  # type: ignore[arg-type]

    # A blocking node that invokes a subgraph calls these, from its thread.

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return from_a_node_thread(self.aget_tuple(config), self._loop)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        yield from from_a_node_thread(self._all(config, **options), self._loop)

    def put(self, *arguments: Any, **options: Any) -> RunnableConfig:
        return from_a_node_thread(self.aput(*arguments, **options), self._loop)

    def put_writes(
        self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        from_a_node_thread(self.aput_writes(config, writes, task_id, task_path), self._loop)


def _place(config: RunnableConfig) -> Place:
    return config["configurable"].get("checkpoint_ns", ""), config["configurable"]["checkpoint_id"]


class RunSaver(ThreadSaver):
    """Writes only while its run holds the thread, and can take back what it wrote."""

    def __init__(
        self, backend: Backend, key: str, is_empty: bool, hold: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__(backend, key)
        self.head: str | None = None  # the root checkpoint that the run last read or wrote
        self._is_empty = is_empty
        self._hold = hold
        self._journal = Journal()
        self._writes_found: dict[Place, list[PendingWrite]] = {}
        self._in_flight: set[asyncio.Future[None]] = set()
        self._closed = False

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if self._is_empty:
            return None
        if saved := await super().aget_tuple(config):
            namespace, checkpoint_id = place = _place(saved.config)
            if place not in self._journal.writes:
                self._writes_found[place] = [*(saved.pending_writes or [])]
            if not namespace:
                self.head = self.head or checkpoint_id
        return saved

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._is_empty = False
        namespace = config["configurable"]["checkpoint_ns"]
        if (place := (namespace, checkpoint["id"])) not in self._writes_found:
            self._journal.checkpoints.append(place)
            self._journal.blobs += [(namespace, *version) for version in new_versions.items()]
        saved = await super().aput(config, checkpoint, metadata, new_versions)
        if not namespace:
            self.head = checkpoint["id"]
        return saved

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._journal.writes.add(_place(config))
        await super().aput_writes(config, writes, task_id, task_path)

    async def _write[T](self, work: Callable[[Saver], Awaitable[T]]) -> T:
        await self._hold()
        if self._closed:
            raise RuntimeError("The run has ended, so it can no longer write.")
        landed = self._loop.create_future()
        self._in_flight.add(landed)
        try:
            return await super()._write(work)
        finally:
            self._in_flight.remove(landed)
            landed.set_result(None)

    async def close(self) -> None:
        """After this, nothing of the run lands, even from a node that is still in its thread."""
        self._closed = True
        if self._in_flight:
            await asyncio.wait(self._in_flight)

    async def undo(self) -> None:
        await self._hold()
        await self.backend.erase(self.key, self._journal)
        # A resumed run added writes to a checkpoint that it found. Those that it found go back.
        for place in self._journal.writes & self._writes_found.keys():
            await copying.put_writes(self.backend, self.key, place, self._writes_found[place])
