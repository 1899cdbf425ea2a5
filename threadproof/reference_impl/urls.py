"""Database URLs as people paste them, brought to one form."""

from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from threadproof.errors import InputError

_KINDS = {
    "sqlite": "sqlite",
    "postgres": "postgres",
    "postgresql": "postgres",
    "mysql": "mysql",
    "opengauss": "opengauss",
}


def parse(text: str, name: str = "The database URL") -> URL:
    """The URL's `drivername` becomes its kind: sqlite, postgres, mysql or opengauss."""
    try:
        url = make_url(text.strip())
        kind = _KINDS[url.get_backend_name().lower()]
    except ArgumentError, KeyError, ValueError:
        raise InputError(
            f"{name} must look like postgresql://user:password@host/name, mysql://..., "
            "opengauss://... or sqlite:///file."
        ) from None
    if kind != "sqlite" and "@" in f"{url.host}/{url.database}":
        raise InputError(f"{name} has an @ in its password, which must be written as %40.")
    if not url.database or url.database == ":memory:":
        raise InputError(f"{name} must end in the name of a database or file.")
    query = dict(url.query)
    if kind in ("postgres", "opengauss") and "ssl" in query:  # asyncpg's spelling
        mode = str(query.pop("ssl"))
        query["sslmode"] = {"true": "require", "false": "disable"}.get(mode, mode)
    return url.set(drivername=kind, query=query)


def of_file(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def shown(url: URL) -> str:
    secret = [key for key in url.query if "pass" in key.lower()]
    return url.difference_update_query(secret).render_as_string(hide_password=True)
