"""What `--db` and `start.database` can name."""

import re
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import quote, unquote, urlsplit

from threadproof.errors import InputError

Kind = Literal["postgres", "mysql"]
DEFAULT_VERSIONS: dict[Kind, str] = {"postgres": "18", "mysql": "8.4"}
PRODUCTS: dict[Kind, str] = {"postgres": "PostgreSQL", "mysql": "MySQL"}
PORTS: dict[Kind, int] = {"postgres": 5432, "mysql": 3306}
SCHEMES: dict[Kind, str] = {"postgres": "postgresql", "mysql": "mysql"}
ALL = ("sqlite", "postgres", "mysql", "split")

_KINDS: dict[str, Kind] = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql"}


@dataclass(frozen=True, repr=False)
class Address:
    """Where a PostgreSQL or MySQL database is, and how to sign in to it."""

    kind: Kind
    host: str
    port: int
    user: str
    password: str
    name: str = ""
    query: str = ""

    @classmethod
    def parse(cls, url: str) -> Self:
        """Takes `postgres://`, `postgresql+asyncpg://`, `mysql+aiomysql://` and the like."""
        scheme, _, rest = url.strip().partition("://")
        kind = _KINDS.get(scheme.lower().partition("+")[0])
        if kind is None:
            raise InputError("a database URL must start with postgresql:// or mysql://")
        # The last @ ends the password, so one that was pasted unescaped is still read whole.
        credentials, _, location = rest.rpartition("@")
        user, _, password = credentials.partition(":")
        try:
            parts = urlsplit(f"//{location}")
            host, port = parts.hostname, parts.port or PORTS[kind]
        except ValueError:
            host = None
        if not host:
            raise InputError(f"a database URL must read {SCHEMES[kind]}://USER:PASSWORD@HOST:PORT")
        name = unquote(parts.path.strip("/"))
        return cls(kind, host, port, unquote(user), unquote(password), name, parts.query)

    @property
    def location(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def relayable(self) -> bool:
        """False where TLS checks the host's name, which a relay on loopback does not have."""
        return not re.search("verify.(full|identity)", self.query, re.IGNORECASE)

    @property
    def url(self) -> str:
        credentials = quote(self.user, safe="")
        if self.password:
            credentials += f":{quote(self.password, safe='')}"
        return (
            f"{SCHEMES[self.kind]}://{credentials}{'@' if credentials else ''}{self.location}"
            f"/{quote(self.name, safe='')}{'?' if self.query else ''}{self.query}"
        )


@dataclass(frozen=True)
class Wanted:
    """A database server to find or start."""

    kind: Kind
    version: str | None = None
    given: Address | None = None


@dataclass(frozen=True)
class Storage:
    """The servers that hold a target's two stores. None stands for SQLite files."""

    name: str
    business: Wanted | None = None
    checkpoints: Wanted | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if "://" in text or "@" in text:
            address = Address.parse(text)
            given = Wanted(address.kind, given=address)
            return cls(address.kind, given, given)
        name = text.strip().lower().replace("postgresql", "postgres")
        if name == "sqlite":
            return cls(name)
        match = re.fullmatch(r"(postgres|mysql|split)(?::(\d+(?:\.\d+)*))?", name)
        if match is None:
            raise InputError(
                f"{text!r} is not a storage: use sqlite, postgres, mysql or split, "
                "with a version if you like (postgres:15), or a database URL"
            )
        if match[1] == "split":
            return cls(name, Wanted("mysql", match[2]), Wanted("postgres"))
        wanted = Wanted(_KINDS[match[1]], match[2])
        return cls(name, wanted, wanted)
