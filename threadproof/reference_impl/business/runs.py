"""The run repository. It decides, under the thread's row lock, which run may hold a thread."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from threadproof.reference_impl import clock, limits
from threadproof.reference_impl.business import filters, threads
from threadproof.reference_impl.business.filters import Metadata, Visibility
from threadproof.reference_impl.business.schema import runs
from threadproof.reference_impl.business.threads import RUNS_OF_THIS_THREAD, Thread
from threadproof.reference_impl.refusals import Conflict, Invalid, TooMany

# A state update holds the thread as a run does, under this strategy, and is never listed.
STATE_UPDATE = "update"


class Run(NamedTuple):
    id: str
    owner: str
    thread_id: str
    status: str
    strategy: str
    created: int
    updated: int
    lease: int | None
    cancel: str | None = None
    checkpoint_id: str | None = None
    error: str | None = None
    metadata: str = "{}"
    kwargs: str = "{}"


class Admission(NamedTuple):
    run: Run
    thread: Thread  # its `has_state` and statuses are from before the run
    displaced: Sequence[str] = ()


@dataclass
class Outcome:
    status: str
    thread_status: str | None = None  # None: as it was before the run
    error: str | None = None
    checkpoint_id: str | None = None
    forget: bool = False  # leave no record of the run
    labels: Metadata = field(default_factory=dict)  # for the thread's metadata, where absent

    def ended_columns(self, now: int) -> dict[str, Any]:
        result = {"status": self.status, "error": self.error, "checkpoint_id": self.checkpoint_id}
        return {**result, "lease": None, "updated": now}


class Ending(NamedTuple):
    status: str | None  # as recorded; None if the run went with its thread
    successor: str | None = None
    owes_cleanup: bool = False


_THIS_RUN = runs.c.id == bindparam("run")
_IS_ACTIVE = runs.c.lease.is_not(None)
_LISTED = select(*(runs.c[name] for name in Run._fields)).where(
    *RUNS_OF_THIS_THREAD, runs.c.strategy != STATE_UPDATE
)
_GET = _LISTED.where(_THIS_RUN)
_ACTIVE_ON_THREAD = (
    select(runs.c.id, runs.c.strategy)
    .where(*RUNS_OF_THIS_THREAD, _IS_ACTIVE)
    .order_by(runs.c.created, runs.c.id)
)
_INSERT = runs.insert()
_DELETE = runs.delete().where(_THIS_RUN)
_UPDATE_ACTIVE = runs.update().where(_THIS_RUN, _IS_ACTIVE)
_UPDATE_LAPSED = _UPDATE_ACTIVE.where(runs.c.lease < bindparam("now"))
_THESE_RUNS = runs.c.id.in_(bindparam("runs", expanding=True))
_RENEW = runs.update().where(_THESE_RUNS, _IS_ACTIVE)
_ALL_ACTIVE = select(
    *runs.c["id", "owner", "thread_id", "status", "strategy", "lease", "cancel"]
).where(_IS_ACTIVE)


def admit(connection: Connection, run: Run) -> Admission:
    if not (thread := threads.get(connection, run.owner, run.thread_id, lock=True)):
        raise threads.no_such_thread()
    if thread.holder is None:
        connection.execute(_INSERT, run._asdict())
        threads.update(connection, thread, status="busy", holder=run.id, has_state=True)
        return Admission(run, thread)
    ahead = _active_on(connection, thread)
    real_runs = [other.id for other in ahead if other.strategy != STATE_UPDATE]
    if run.strategy == "reject" or (run.strategy == STATE_UPDATE and real_runs):
        raise Conflict("The thread is busy with another run.")
    if len(ahead) > limits.QUEUED_RUNS_PER_THREAD:
        raise TooMany(f"The thread has its limit of {limits.QUEUED_RUNS_PER_THREAD} queued runs.")
    displaced = real_runs if run.strategy in ("interrupt", "rollback") else []
    for other in displaced:
        ask_to_cancel(connection, other, run.strategy)
    run = run._replace(status="pending", created=clock.now())  # the queue's order is the lock's
    connection.execute(_INSERT, run._asdict())
    threads.update(connection, thread)  # tells the holder that it has a successor
    return Admission(run, thread, displaced)


def _active_on(connection: Connection, thread: Thread) -> Sequence[Any]:
    return connection.execute(_ACTIVE_ON_THREAD, {"of": thread.owner, "thread": thread.id}).all()


def finish(
    connection: Connection,
    run: Run,
    outcome: Outcome,
    share_by: str | None,
    linger_seconds: float,
    only_if_lapsed: bool = False,
) -> Ending:
    """Records the outcome, and hands the thread to the next run in line. Safe to repeat."""
    thread = threads.get(connection, run.owner, run.thread_id, lock=True)
    now = clock.now()
    ended = {"run": run.id, **outcome.ended_columns(now)}
    statement = _UPDATE_LAPSED if only_if_lapsed else _UPDATE_ACTIVE
    result = connection.execute(statement, {**ended, "now": now} if only_if_lapsed else ended)
    if not thread or not result.rowcount:
        return Ending(connection.scalar(select(runs.c.status).where(_THIS_RUN), {"run": run.id}))
    if outcome.forget:
        connection.execute(_DELETE, {"run": run.id})
    if thread.holder != run.id:
        return Ending(outcome.status)
    successor = next((queued.id for queued in _active_on(connection, thread)), None)
    if successor:
        connection.execute(_UPDATE_ACTIVE, {"run": successor, "status": "running", "updated": now})
    _, labels = labels_to_add(thread, outcome.labels)
    resting = outcome.thread_status or thread.resting_status
    threads.update(
        connection,
        thread,
        holder=successor,
        status="busy" if successor else resting,
        resting_status=resting,
        **(threads.merge_metadata(connection, thread, labels, share_by) if labels else {}),
    )
    if is_temporary := thread.visibility == Visibility.TEMPORARY:
        threads.owe_cleanup(connection, thread, clock.now(linger_seconds))
    return Ending(outcome.status, successor, is_temporary)


def labels_to_add(thread: Thread, labels: Metadata) -> tuple[dict[str, Any], dict[str, Any]]:
    """The thread's metadata, and those of the labels that it lacks and has room for."""
    metadata = json.loads(thread.metadata)
    missing = {key: value for key, value in labels.items() if key not in metadata}
    try:
        filters.checked_text(metadata | missing)
    except Invalid:
        return metadata, {}
    return metadata, missing


def ask_to_cancel(connection: Connection, run_id: str, action: str) -> None:
    connection.execute(_UPDATE_ACTIVE, {"run": run_id, "cancel": action})


def renew(connection: Connection, run_ids: Sequence[str], lease: int) -> int:
    """How many of them were still active."""
    return connection.execute(_RENEW, {"runs": run_ids, "lease": lease}).rowcount


def all_active(connection: Connection) -> Sequence[Any]:
    return connection.execute(_ALL_ACTIVE).all()


def get(connection: Connection, owner: str, thread_id: str, run_id: str) -> Run | None:
    row = connection.execute(_GET, {"of": owner, "thread": thread_id, "run": run_id}).first()
    return Run(*row) if row else None


def newest_first(
    connection: Connection, owner: str, thread_id: str, status: str | None, limit: int, offset: int
) -> list[Run]:
    if not threads.get(connection, owner, thread_id):
        raise threads.no_such_thread()
    statement = _LISTED.where(runs.c.status == status) if status else _LISTED
    page = statement.order_by(runs.c.created.desc(), runs.c.id.desc()).limit(limit).offset(offset)
    return [Run(*row) for row in connection.execute(page, {"of": owner, "thread": thread_id})]


def delete(connection: Connection, run_id: str) -> None:
    connection.execute(_DELETE, {"run": run_id})
