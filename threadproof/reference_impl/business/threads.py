"""The thread repository."""

import json
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from threadproof.reference_impl import clock, jsontext
from threadproof.reference_impl.business import filters, paging
from threadproof.reference_impl.business.filters import Metadata, Visibility
from threadproof.reference_impl.business.schema import cleanups, facts, runs, terms, threads
from threadproof.reference_impl.refusals import NotFound


class Thread(NamedTuple):
    owner: str
    id: str
    state_key: str
    has_state: bool
    status: str
    resting_status: str
    holder: str | None
    created: int
    updated: int
    visibility: int
    metadata: str


class NewThread(NamedTuple):
    row: dict[str, Any]
    terms: list[int]

    @property
    def thread(self) -> Thread:
        return Thread(*(self.row[name] for name in Thread._fields))


def no_such_thread() -> NotFound:
    """One answer for a thread that is missing and for one that is someone else's."""
    return NotFound("Thread not found.")


# Statements are built once: building one costs more than running it.
RECORD = [threads.c[name] for name in Thread._fields]
THIS_THREAD = (threads.c.owner == bindparam("of"), threads.c.id == bindparam("thread"))
RUNS_OF_THIS_THREAD = (runs.c.owner == bindparam("of"), runs.c.thread_id == bindparam("thread"))
_GET = select(*RECORD).where(*THIS_THREAD)
_LOCK = _GET.with_for_update()
_GET_SHARED = select(*RECORD).where(
    threads.c.id == bindparam("thread"), threads.c.task.is_not(None)
)
_UPDATE = threads.update().where(*THIS_THREAD)
_DELETE = threads.delete().where(*THIS_THREAD)
_DELETE_RUNS = runs.delete().where(*RUNS_OF_THIS_THREAD)
_DELETE_TERMS = terms.delete().where(
    terms.c.term.in_(bindparam("terms", expanding=True)), terms.c.thread_id == bindparam("thread")
)
_INSERT = threads.insert()
_INSERT_TERMS = terms.insert()
_THIS_CLEANUP = cleanups.c.state_key == bindparam("state_key")
_DELETE_CLEANUP = cleanups.delete().where(_THIS_CLEANUP)


def new(owner: str, thread_id: str, metadata: Metadata, share_by: str | None) -> NewThread:
    now = clock.now()
    row = {
        "owner": owner,
        "id": thread_id,
        # Never reused, and no client can name it, because ids have no slash.
        "state_key": f"tp/{secrets.token_hex(16)}",
        "has_state": False,
        "status": "idle",
        "resting_status": "idle",
        "holder": None,
        "created": now,
        "updated": now,
        **filters.columns(metadata, share_by),
    }
    return NewThread(row, list(filters.terms(owner, metadata)))


def insert(connection: Connection, batch: Sequence[NewThread]) -> None:
    connection.execute(_INSERT, [thread.row for thread in batch])
    entries = [{"term": term, "thread_id": row["id"]} for row, found in batch for term in found]
    if entries:
        connection.execute(_INSERT_TERMS, entries)


def get(connection: Connection, owner: str, thread_id: str, lock: bool = False) -> Thread | None:
    row = connection.execute(_LOCK if lock else _GET, {"of": owner, "thread": thread_id}).first()
    return Thread(*row) if row else None


def get_shared(connection: Connection, thread_id: str) -> Thread | None:
    row = connection.execute(_GET_SHARED, {"thread": thread_id}).first()
    return Thread(*row) if row else None


def update(connection: Connection, thread: Thread, **changes: Any) -> Thread:
    """The caller holds the row's lock."""
    changes["updated"] = max(clock.now(), thread.updated + 1)
    connection.execute(_UPDATE, {"of": thread.owner, "thread": thread.id, **changes})
    return thread._replace(**{name: changes[name] for name in changes.keys() & Thread._fields})


def merge_metadata(
    connection: Connection, thread: Thread, patch: Metadata, share_by: str | None
) -> dict[str, Any]:
    """Brings the inverted index up to date, and gives the changes for `update`."""
    before = json.loads(thread.metadata)
    after = {**before, **patch}
    changes = filters.columns(after, share_by)
    if thread.visibility == Visibility.TEMPORARY:
        del changes["visibility"]
    old = filters.terms(thread.owner, {key: before.get(key) for key in patch})
    fresh = filters.terms(thread.owner, patch)
    if old - fresh:
        connection.execute(_DELETE_TERMS, {"terms": list(old - fresh), "thread": thread.id})
    if fresh - old:
        entries = [{"term": term, "thread_id": thread.id} for term in fresh - old]
        connection.execute(_INSERT_TERMS, entries)
    return changes


def patch(
    connection: Connection, owner: str, thread_id: str, metadata: Metadata, share_by: str | None
) -> Thread:
    if not (thread := get(connection, owner, thread_id, lock=True)):
        raise no_such_thread()
    return update(connection, thread, **merge_metadata(connection, thread, metadata, share_by))


def delete(
    connection: Connection, owner: str, thread_id: str, due: int, state_key: str | None = None
) -> Thread | None:
    """Its checkpoints are the caller's to delete. If that never happens, they fall due at `due`."""
    thread = get(connection, owner, thread_id, lock=True)
    if not thread or state_key not in (None, thread.state_key):
        return None
    this = {"of": owner, "thread": thread_id}
    connection.execute(_DELETE, this)
    if indexed := filters.terms(owner, json.loads(thread.metadata)):
        connection.execute(_DELETE_TERMS, {"terms": list(indexed), "thread": thread_id})
    if thread.has_state:
        connection.execute(_DELETE_RUNS, this)
        owe_cleanup(connection, thread, due)
    return thread


def owe_cleanup(connection: Connection, thread: Thread, due: int) -> None:
    if thread.visibility == Visibility.TEMPORARY:  # the only kind that can owe one already
        settle_cleanup(connection, thread.state_key)
    debt = {"state_key": thread.state_key, "owner": thread.owner, "thread_id": thread.id}
    connection.execute(cleanups.insert(), {**debt, "due": due})


def settle_cleanup(connection: Connection, state_key: str) -> None:
    connection.execute(_DELETE_CLEANUP, {"state_key": state_key})


def next_cleanups(connection: Connection) -> Sequence[Any]:
    return connection.execute(select(cleanups).order_by(cleanups.c.due).limit(100)).all()


def ids_of(connection: Connection, owner: str) -> Sequence[str]:
    return connection.scalars(select(threads.c.id).where(threads.c.owner == owner)).all()


def adopt_share_key(connection: Connection, share_by: str) -> None:
    """Makes the task digests anew when the key to share by has changed. Safe to interrupt."""
    this_fact = facts.c.name == "share_by"
    wanted = jsontext.exact(share_by)
    if connection.scalar(select(facts.c.value).where(this_fact)) == wanted:
        return
    forget_share_key(connection)
    after = None
    while rows := paging.page(connection, threads, after):
        for row in rows:
            if (task := filters.task_digest(json.loads(row.metadata), share_by)) != row.task:
                connection.execute(_UPDATE, {"of": row.owner, "thread": row.id, "task": task})
        after = paging.key_of(threads, rows[-1])
    connection.execute(facts.insert(), {"name": "share_by", "value": wanted})


def forget_share_key(connection: Connection) -> None:
    connection.execute(facts.delete().where(facts.c.name == "share_by"))
