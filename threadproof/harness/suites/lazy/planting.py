"""Threads as an older deployment left them: checkpoints under the thread's id, and no record."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from threadproof.harness.probes.store import Store
from threadproof.harness.verdicts import NotObservable

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver


@contextmanager
def _saver(store: Store) -> Iterator[BaseCheckpointSaver[Any]]:
    """LangGraph's own, on the tables that the server made. They are slow to import."""
    with store.cursor() as cursor:
        if store.kind == "postgres":
            from langgraph.checkpoint.postgres import PostgresSaver

            yield PostgresSaver(cursor.connection)
        elif store.kind == "mysql":
            from langgraph.checkpoint.mysql.pymysql import PyMySQLSaver

            yield PyMySQLSaver(cursor.connection)
        else:
            from langgraph.checkpoint.sqlite import SqliteSaver

            yield SqliteSaver(cursor.connection)


@contextmanager
def planted(store: Store, thread: str, user_id: str | None, word: str) -> Iterator[None]:
    from langgraph.checkpoint.base import empty_checkpoint

    tables = set(store.tables())
    if "checkpoints" not in tables or tables.isdisjoint({"writes", "checkpoint_blobs"}):
        raise NotObservable("the checkpoint store does not have the tables of LangGraph's saver")
    with _saver(store) as saver:
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"]["messages"] = [{"type": "human", "content": word, "id": "1"}]
        versions = checkpoint["channel_versions"] = {"messages": saver.get_next_version(None, None)}
        metadata: Any = {"source": "loop", "step": 1, "parents": {}}
        metadata |= {"user_id": user_id} if user_id else {}
        place = {"thread_id": thread, "checkpoint_ns": ""}
        saver.put({"configurable": place}, checkpoint, metadata, versions)
    try:
        yield
    finally:
        with _saver(store) as saver:
            saver.delete_thread(thread)


def is_stored(store: Store, thread: str) -> bool:
    with _saver(store) as saver:
        return saver.get_tuple({"configurable": {"thread_id": thread}}) is not None
