"""The common writes as one statement each, for PostgreSQL, which can change several tables in one.

Each covers only the uncontended case. If it finds anything else it changes nothing, and the
transaction in `threads` or `runs` takes over.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Column, Connection, bindparam, func, select

from threadproof.reference_impl import clock
from threadproof.reference_impl.business import filters
from threadproof.reference_impl.business import runs as run_records
from threadproof.reference_impl.business.runs import Admission, Ending, Outcome, Run
from threadproof.reference_impl.business.schema import runs, terms, threads
from threadproof.reference_impl.business.threads import RECORD, THIS_THREAD, NewThread, Thread


def _given(column: Column[Any], prefix: str = "new_") -> Any:
    return bindparam(prefix + column.name, type_=column.type)


def _prefixed(values: dict[str, Any], prefix: str = "new_") -> dict[str, Any]:
    return {prefix + name: value for name, value in values.items()}


def _index_terms_of(written: Any) -> Any:
    each_term = func.unnest(bindparam("terms", type_=ARRAY(BigInteger)))
    return terms.insert().from_select(["term", "thread_id"], select(each_term, written.c.id))


_INSERT = _index_terms_of(
    threads.insert().values({c: _given(c) for c in threads.c}).returning(threads.c.id).cte()
)


def insert(connection: Connection, batch: Sequence[NewThread]) -> None:
    """asyncpg sends a whole batch in one round trip, and commits all of it or none."""
    connection.execute(_INSERT, [{**_prefixed(row), "terms": found} for row, found in batch])


_free = select(*RECORD).where(*THIS_THREAD, threads.c.holder.is_(None)).with_for_update().cte()
_taken = (
    threads.update()
    .where(threads.c.owner == _free.c.owner, threads.c.id == _free.c.id)
    .values(
        status="busy",
        holder=_given(runs.c.id, "run_"),
        has_state=True,
        updated=func.greatest(_given(runs.c.created, "run_"), _free.c.updated + 1),
    )
    .returning(*(threads.c.updated if c.name == "updated" else c for c in _free.c))
    .cte()
)
_recorded = runs.insert().from_select(
    Run._fields, select(*(_given(runs.c[name], "run_") for name in Run._fields)).select_from(_taken)
)
_ADMIT = select(_taken).add_cte(_recorded.cte())


def admit(connection: Connection, run: Run) -> Admission | None:
    """To a thread that no run holds."""
    values = {"of": run.owner, "thread": run.thread_id, **_prefixed(run._asdict(), "run_")}
    row = connection.execute(_ADMIT, values).first()
    return Admission(run, Thread._make(row)) if row else None


_FROM_METADATA = filters.columns({}, None).keys()
_released = (
    threads.update()
    # Every change to a thread moves `updated` on, and so does a run that joins its queue.
    .where(
        *THIS_THREAD, threads.c.holder == bindparam("run"), threads.c.updated == bindparam("seen")
    )
    .values(
        holder=None,
        **{
            name: _given(threads.c[name])
            for name in ("status", "resting_status", "updated", *_FROM_METADATA)
        },
    )
    .returning(threads.c.id)
    .cte()
)
_FINISH = (
    runs.update()
    .where(runs.c.id == bindparam("run"), runs.c.thread_id == _released.c.id)
    .values({name: _given(runs.c[name], "run_") for name in Outcome("").ended_columns(0)})
    .add_cte(_index_terms_of(_released).cte())
)


def finish(
    connection: Connection, run: Run, thread: Thread, outcome: Outcome, share_by: str | None
) -> Ending | None:
    """On a thread that nothing has touched since `admit` gave it."""
    if outcome.forget or thread.visibility == filters.Visibility.TEMPORARY:
        return None
    metadata, missing = run_records.labels_to_add(thread, outcome.labels)
    now, status = (
        max(clock.now(), thread.updated + 1),
        outcome.thread_status or thread.resting_status,
    )
    changes = filters.columns(metadata | missing, share_by)
    values = {
        "of": thread.owner,
        "thread": thread.id,
        "run": run.id,
        "seen": thread.updated,
        "terms": list(filters.terms(thread.owner, missing)),
        **_prefixed({**changes, "status": status, "resting_status": status, "updated": now}),
        **_prefixed(outcome.ended_columns(now), "run_"),
    }
    return Ending(outcome.status) if connection.execute(_FINISH, values).rowcount else None
