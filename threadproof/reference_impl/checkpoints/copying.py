"""Reads and copies whole threads, through the savers' public interface."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, PendingWrite

from threadproof.reference_impl.checkpoints.backend import Backend, Place, Saver

_PAGE_SIZE = 20


def config_at(key: str, namespace: str = "", checkpoint_id: str | None = None) -> RunnableConfig:
    at = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    return {"configurable": {"thread_id": key, "checkpoint_ns": namespace, **at}}


async def listed(backend: Backend, config: RunnableConfig, **options: Any) -> list[CheckpointTuple]:
    """Drains and closes the saver's iterator, so that a slow reader holds no lock or connection."""

    async def drain(saver: Saver) -> list[CheckpointTuple]:
        iterator = cast(AsyncGenerator[CheckpointTuple], saver.alist(config, **options))
        async with aclosing(iterator):
            return [saved async for saved in iterator]

    return await backend.with_saver(drain)


async def walk(backend: Backend, key: str) -> AsyncIterator[CheckpointTuple]:
    """Every checkpoint of a durable thread and its subgraphs, a page at a time."""
    everywhere: RunnableConfig = {"configurable": {"thread_id": key}}
    before = None
    while True:
        page = await listed(backend, everywhere, before=before, limit=_PAGE_SIZE)
        for saved in page:
            yield saved
        if len(page) != _PAGE_SIZE:
            return
        before = page[-1].config


async def put(backend: Backend, key: str, saved: CheckpointTuple) -> None:
    """Writing one twice changes nothing."""
    namespace = saved.config["configurable"]["checkpoint_ns"]
    parent = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None
    checkpoint = backend.for_storing(saved.checkpoint)
    await backend.with_saver(
        lambda saver: saver.aput(
            config_at(key, namespace, parent),
            checkpoint,
            saved.metadata,
            checkpoint["channel_versions"],
        )
    )
    await put_writes(backend, key, (namespace, checkpoint["id"]), saved.pending_writes or [])


async def put_writes(backend: Backend, key: str, place: Place, writes: list[PendingWrite]) -> None:
    by_task: dict[str, list[tuple[str, Any]]] = {}
    for task_id, channel, value in writes:
        by_task.setdefault(task_id, []).append((channel, value))

    async def put_all(saver: Saver) -> None:
        for rank, (task_id, values) in enumerate(by_task.items()):
            # Savers order tasks by a path that they don't give back; the rank keeps that order.
            await saver.aput_writes(config_at(key, *place), values, task_id, f"{rank:06}")

    if by_task:
        await backend.with_saver(put_all)
