"""The repository of users and their tokens."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from threadproof.reference_impl import clock
from threadproof.reference_impl.business.schema import tokens, users


class User(NamedTuple):
    name: str
    password_hash: str
    admin: bool
    created: int


class Session(NamedTuple):
    name: str
    admin: bool
    expires: int


_SESSION = (
    select(users.c.name, users.c.admin, tokens.c.expires)
    .join_from(tokens, users, tokens.c.owner == users.c.name)
    .where(tokens.c.digest == bindparam("digest"))
)


def get(connection: Connection, name: str) -> User | None:
    row = connection.execute(select(users).where(users.c.name == name)).first()
    return User(*row) if row else None


def by_name(connection: Connection, limit: int, offset: int) -> list[User]:
    page = select(users).order_by(users.c.name).limit(limit).offset(offset)
    return [User(*row) for row in connection.execute(page)]


def insert(connection: Connection, user: User) -> None:
    connection.execute(users.insert(), user._asdict())


def change_password(connection: Connection, name: str, password_hash: str) -> None:
    connection.execute(users.update().where(users.c.name == name), {"password_hash": password_hash})
    connection.execute(tokens.delete().where(tokens.c.owner == name))


def add_token(connection: Connection, name: str, digest: str, expires: int) -> None:
    connection.execute(
        tokens.delete().where(tokens.c.owner == name, tokens.c.expires < clock.now())
    )
    connection.execute(tokens.insert(), {"digest": digest, "owner": name, "expires": expires})


def session(connection: Connection, digest: str) -> Session | None:
    row = connection.execute(_SESSION, {"digest": digest}).first()
    return Session(*row) if row else None


def revoke_token(connection: Connection, digest: str) -> None:
    connection.execute(tokens.delete().where(tokens.c.digest == digest))
