"""Which threads a search must find, in plain Python."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

Metadata = dict[str, Any]


@dataclass(frozen=True)
class Query:
    metadata: Metadata = field(default_factory=dict)
    ids: list[str] | None = None
    status: str | None = None
    title: str | None = None
    include_system: bool | None = None
    sort_by: str | None = None
    sort_order: str | None = None
    page_size: int | None = None
    # Without the check's own mark among its conditions, a query may find other threads too.
    marked: bool = True

    def conditions(self, mark: Metadata) -> dict[str, Any]:
        """The body of a count."""
        metadata = {**self.metadata, **mark} if self.marked else self.metadata
        options = {
            name: getattr(self, name) for name in ("ids", "status", "title", "include_system")
        }
        return _given({"metadata": metadata or None, **options})

    def order(self) -> dict[str, Any]:
        return _given({"sort_by": self.sort_by, "sort_order": self.sort_order})

    def simpler(self) -> Iterator[Self]:
        """This query less one condition or option, in every way."""
        for option in fields(self):
            if option.default is None and getattr(self, option.name) is not None:
                unset: dict[str, Any] = {option.name: None}
                yield replace(self, **unset)
        for key in self.metadata:
            yield replace(self, metadata={k: v for k, v in self.metadata.items() if k != key})

    def __str__(self) -> str:
        paging = _given({"limit": self.page_size})
        return ascii({**self.conditions({}), **self.order(), **paging})


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@dataclass
class Row:
    """What the check wrote to a thread."""

    id: str
    owner: str
    metadata: Metadata
    status: str = "idle"

    def matches(self, query: Query) -> bool:
        title = str(self.metadata.get("title") or "")
        return (
            all(self.metadata.get(key) == value for key, value in query.metadata.items())
            and (query.ids is None or self.id in query.ids)
            and query.status in (None, self.status)
            and (query.title is None or query.title.lower() in title.lower())
            and bool(query.include_system or not is_system(self.metadata))
        )


def is_system(metadata: Metadata) -> bool:
    return bool(
        metadata.get("system")
        or (metadata.get("task_analysis_seat") or "").strip()
        or metadata.get("thread_type") in ("system", "scheduler")
    )


def names_a_task(value: Any) -> bool:
    return bool(value.strip() if isinstance(value, str) else value)
