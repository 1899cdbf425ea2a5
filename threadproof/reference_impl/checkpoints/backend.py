"""What the rest of the server asks of a checkpoint store, and the one that lives in memory."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

Saver = BaseCheckpointSaver[str]
Place = tuple[str, str]  # a checkpoint's namespace and id


@dataclass
class Journal:
    """What one run wrote."""

    checkpoints: list[Place] = field(default_factory=list)
    writes: set[Place] = field(default_factory=set)
    blobs: list[tuple[str, str, Any]] = field(default_factory=list)  # namespace, channel, version


class Backend(ABC):
    kind: str
    store: BaseStore

    @abstractmethod
    async def with_saver[T](self, work: Callable[[Saver], Awaitable[T]]) -> T: ...

    @abstractmethod
    async def erase(self, key: str, journal: Journal) -> None:
        """Deletes single checkpoints, which the savers' own interface can't."""

    @abstractmethod
    async def copy(self, source: str, destination: str) -> None:
        """Without reading the checkpoints, whose size is the square of a conversation's."""

    def for_storing(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint

    async def delete(self, key: str) -> None:
        await self.with_saver(lambda saver: saver.adelete_thread(key))

    async def prepare(self) -> None:
        """Makes the tables. Any other call does so too if it has to."""
        return

    async def close(self) -> None:
        return None


class MemoryBackend(Backend):
    kind = "memory"

    def __init__(
        self, serde: SerializerProtocol | None = None, store: BaseStore | None = None
    ) -> None:
        self._saver = InMemorySaver(serde=serde)
        self.store = store or InMemoryStore()

    async def with_saver[T](self, work: Callable[[Saver], Awaitable[T]]) -> T:
        return await work(self._saver)

    async def erase(self, key: str, journal: Journal) -> None:
        for namespace, checkpoint_id in journal.checkpoints:
            self._saver.storage[key][namespace].pop(checkpoint_id, None)
        for place in journal.writes:
            self._saver.writes.pop((key, *place), None)
        for blob in journal.blobs:
            self._saver.blobs.pop((key, *blob), None)

    async def copy(self, source: str, destination: str) -> None:
        """The copy shares the serialised values, which never change."""
        saver = self._saver
        saver.storage[destination] = copy.deepcopy(saver.storage[source])
        for stored in (saver.writes, saver.blobs):
            entries: dict[Any, Any] = stored
            entries |= {
                (destination, *place[1:]): copy.copy(value)
                for place, value in entries.items()
                if place[0] == source
            }
