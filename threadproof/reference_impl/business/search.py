"""Search and count: one statement each, from the same conditions, after at most one probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    LargeBinary,
    Select,
    bindparam,
    func,
    literal_column,
    or_,
    select,
    union_all,
)

from threadproof.reference_impl.business import filters
from threadproof.reference_impl.business.columns import one_of_few, position
from threadproof.reference_impl.business.filters import Metadata, Visibility
from threadproof.reference_impl.business.schema import terms, threads
from threadproof.reference_impl.business.threads import RECORD, Thread

# With fewer matches than this, fetching them all beats walking the threads in order. Left to
# choose, the planners take seconds on some filters.
RARE = 1000
_MOST_PROBES = 8
_SORT_COLUMNS = {
    "updated_at": "updated",
    "created_at": "created",
    "status": "status",
    "thread_id": "id",
}


@dataclass(frozen=True)
class Filter:
    owner: str
    metadata: Metadata
    share_by: str | None = None
    status: str | None = None
    ids: Sequence[str] | None = None
    title: str | None = None
    include_system: bool = False


class Page(NamedTuple):
    limit: int = 10
    offset: int = 0
    sort_by: str = "updated_at"
    descending: bool = True


class _Shape(NamedTuple):
    """All that a statement depends on, so that it can be cached. The values are parameters."""

    present: tuple[str, ...]
    absent: tuple[str, ...]
    others: frozenset[str]
    visibilities: tuple[Visibility, ...]

    @property
    def by_id(self) -> bool:
        return bool(self.others & {"term", "ids"})


def search(connection: Connection, wanted: Filter, page: Page) -> list[Thread]:
    shape, values = _plan(connection, wanted)
    statement = _search_statement(shape, page.sort_by, page.descending)
    paging = {"limit": page.limit, "offset": page.offset, "reach": page.offset + page.limit}
    rows = connection.execute(statement, {**values, **paging})
    return [Thread._make(row) for row in rows.all()]


def count(connection: Connection, wanted: Filter) -> int:
    shape, values = _plan(connection, wanted)
    return int(connection.execute(_count_statement(shape), values).scalar_one())


def _plan(connection: Connection, wanted: Filter) -> tuple[_Shape, dict[str, Any]]:
    pairs = filters.pair_digests(wanted.metadata)
    nulls = [filters.key_digest(key) for key, value in wanted.metadata.items() if value is None]
    present = {f"present_{index}": digest for index, digest in enumerate(pairs)}
    absent = {f"absent_{index}": digest for index, digest in enumerate(nulls)}
    if wanted.title:
        present["title"] = filters.fold(wanted.title)
    task = filters.task_digest(wanted.metadata, wanted.share_by)
    probes = pairs and task is None and wanted.ids is None
    optional = {
        "task": task,
        "owner": wanted.owner if task is None else None,
        "term": _rarest(connection, wanted.owner, pairs) if probes else None,
        "status": wanted.status,
        "ids": wanted.ids,
    }
    others = {name: value for name, value in optional.items() if value is not None}
    visibilities = (Visibility.LISTED, Visibility.SYSTEM)[: 1 + wanted.include_system]
    shape = _Shape(tuple(present), tuple(absent), frozenset(others), visibilities)
    return shape, {**present, **absent, **others}


def _rarest(connection: Connection, owner: str, pairs: list[bytes]) -> int | None:
    candidates = [filters.term(owner, pair) for pair in pairs[:_MOST_PROBES]]
    values = {f"term_{index}": term for index, term in enumerate(candidates)}
    counts = connection.execute(_probe_statement(len(candidates)), values).one()
    matches, term = min(zip(counts, candidates, strict=True))
    return term if matches < RARE else None


@lru_cache
def _probe_statement(probes: int) -> Select[Any]:
    def bounded_count(index: int) -> Any:
        matches = select(terms.c.term).where(terms.c.term == bindparam(f"term_{index}"))
        bounded = matches.order_by(terms.c.thread_id).limit(_constant(RARE)).subquery()
        return select(func.count()).select_from(bounded).scalar_subquery()

    return select(*map(bounded_count, range(probes)))


def _constant(number: int) -> ColumnElement[int]:
    """Written into the SQL, so that a prepared statement is planned with it."""
    return literal_column(str(int(number)), Integer)


def _matching(shape: _Shape, *columns: Any) -> Select[Any]:
    def found(name: str) -> position:
        within = threads.c.folded_title if name == "title" else threads.c.digests
        return position(within, bindparam(name, type_=LargeBinary))

    # Adding 0 hides a column from the planner, which then has to start from the ids given.
    visibility = threads.c.visibility + _constant(0) if shape.by_id else threads.c.visibility
    statement = (
        select(*columns)
        .select_from(threads)
        .where(
            or_(*(visibility == _constant(wanted) for wanted in shape.visibilities)),
            *(found(name) > _constant(0) for name in shape.present),
            # Not `= 0`, which PostgreSQL takes to be so rare that it leaves the index.
            *(found(name) < _constant(1) for name in shape.absent),
        )
    )
    for name in sorted(shape.others & {"owner", "task", "status"}):
        column, value = threads.c[name], bindparam(name, type_=threads.c[name].type)
        # Likewise for PostgreSQL, which has no index for this spelling of equality.
        statement = statement.where(
            column.is_not_distinct_from(value) if shape.by_id else column == value
        )
    if "ids" in shape.others:
        statement = statement.where(threads.c.id.in_(bindparam("ids", expanding=True)))
    if "term" in shape.others:
        candidates = select(terms.c.thread_id).where(terms.c.term == bindparam("term"))
        statement = statement.where(one_of_few(threads.c.id, candidates.scalar_subquery()))
    return statement


@lru_cache(maxsize=256)
def _search_statement(shape: _Shape, sort_by: str, descending: bool) -> Select[Any]:
    def in_order(statement: Select[Any], limit: str) -> Select[Any]:
        keys = [
            statement.selected_columns[name]
            for name in dict.fromkeys([_SORT_COLUMNS[sort_by], "id"])
        ]
        ordered = statement.order_by(*(key.desc() if descending else key.asc() for key in keys))
        return ordered.limit(bindparam(limit, type_=Integer))

    matching = _matching(shape, *RECORD)
    if len(shape.visibilities) > 1 and sort_by == "updated_at" and not shape.by_id:
        # The index is in order within each visibility, so walk each and merge their heads.
        walks = [
            _matching(shape._replace(visibilities=(one,)), *RECORD) for one in shape.visibilities
        ]
        heads = [select(in_order(walk, "reach").subquery()) for walk in walks]
        matching = select(union_all(*heads).subquery())
    return in_order(matching, "limit").offset(bindparam("offset", type_=Integer))


@lru_cache(maxsize=256)
def _count_statement(shape: _Shape) -> Select[Any]:
    return _matching(shape, func.count())
