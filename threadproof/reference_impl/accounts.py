"""Passwords and tokens."""

import asyncio
import hashlib
import os
import re
import secrets
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy.exc import IntegrityError

from threadproof.errors import InputError
from threadproof.reference_impl import clock
from threadproof.reference_impl.business import users
from threadproof.reference_impl.business.database import Database
from threadproof.reference_impl.business.users import Session, User
from threadproof.reference_impl.refusals import Conflict, Forbidden, Invalid, TooMany, Unauthorized
from threadproof.reference_impl.settings import AccountSettings, is_loopback

ADMIN = BUILT_IN_PASSWORD = "admin"
TOKEN_CACHE_SECONDS = 0.5
FAILURES_PER_MINUTE = 10  # for one name from one address
_MOST_WAITING_LOGINS = 200
_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,64}")
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)  # OWASP's profile


class Caller(NamedTuple):
    name: str
    admin: bool = False
    guest: bool = False


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _digest(token: str) -> str:
    return hashlib.sha256(_bytes(token)).hexdigest()


async def _hash(password: str) -> str:
    return await asyncio.to_thread(_hasher.hash, _bytes(password))


async def _matches(user: User | None, password: str) -> bool:
    if user is None:
        await _hash(password)  # an unknown name takes as long as a wrong password
        return False
    try:
        return await asyncio.to_thread(_hasher.verify, user.password_hash, _bytes(password))
    except VerificationError:
        return False


class _Failures:
    """Failed logins in the minute since the first of them."""

    def __init__(self) -> None:
        self._oldest_first: OrderedDict[tuple[str, str], tuple[float, int]] = OrderedDict()

    def check(self, who: tuple[str, str]) -> None:
        a_minute_ago = time.monotonic() - 60
        while self._oldest_first and next(iter(self._oldest_first.values()))[0] < a_minute_ago:
            self._oldest_first.popitem(last=False)
        if self._oldest_first.get(who, (0, 0))[1] >= FAILURES_PER_MINUTE:
            raise TooMany(f"The limit is {FAILURES_PER_MINUTE} failed logins a minute. Try later.")

    def add(self, who: tuple[str, str]) -> None:
        since, count = self._oldest_first.get(who, (time.monotonic(), 0))
        self._oldest_first[who] = since, count + 1


class Accounts:
    def __init__(self, database: Database, settings: AccountSettings, on_loopback: bool) -> None:
        self._database = database
        self._settings = settings
        self._on_loopback = on_loopback
        self._failures = _Failures()
        # Hashing takes half of the cores at most, so a flood of logins stalls no stream.
        self._hashing = asyncio.Semaphore(max(1, (os.cpu_count() or 1) // 2))
        self._waiting = 0
        self._sessions: dict[str, Session] = {}
        self._sessions_expire = 0.0

    async def prepare_admin(self) -> None:
        chosen = self._settings.admin_password
        admin = await self._database.run(users.get, ADMIN)
        if not self._on_loopback and (
            chosen == BUILT_IN_PASSWORD
            or (not chosen and (not admin or await _matches(admin, BUILT_IN_PASSWORD)))
        ):
            raise InputError(
                "The admin account has its built-in password, so the server listens on loopback "
                "only: set THREADPROOF_ACCOUNTS__ADMIN_PASSWORD."
            )
        if admin is None:
            user = User(ADMIN, await _hash(chosen or BUILT_IN_PASSWORD), True, clock.now())
            with suppress(IntegrityError):  # another replica was first
                await self._database.transact(users.insert, user)
        elif chosen and not await _matches(admin, chosen):
            await self._database.transact(users.change_password, ADMIN, await _hash(chosen))

    @asynccontextmanager
    async def _turn_to_hash(self) -> AsyncIterator[None]:
        if self._waiting >= _MOST_WAITING_LOGINS:
            raise TooMany(f"The limit is {_MOST_WAITING_LOGINS} logins in progress. Try again.")
        self._waiting += 1
        try:
            async with self._hashing:
                yield
        finally:
            self._waiting -= 1

    def may_register(self, address: str) -> bool:
        # The client's address counts too: a gateway on this machine makes loopback public.
        by_default = self._on_loopback and is_loopback(address)
        return by_default if self._settings.registration is None else self._settings.registration

    async def register(self, name: str, password: str, address: str) -> str:
        if not self.may_register(address):
            raise Forbidden("Registration is closed on this server.")
        if not _NAME.fullmatch(name) or name != name.strip():
            raise Invalid("A username has 1 to 64 printable characters, with no space at its ends.")
        if not password:
            raise Invalid("The password is empty.")
        async with self._turn_to_hash():
            user = User(name, await _hash(password), False, clock.now())
        try:
            await self._database.transact(users.insert, user)
        except IntegrityError:
            raise Conflict("That username is taken.") from None
        return await self._issue_token(name)

    async def login(self, name: str, password: str, address: str) -> str:
        who = (address, name)
        self._failures.check(who)
        if (name, password) == (ADMIN, BUILT_IN_PASSWORD) and not is_loopback(address):
            raise Unauthorized("The built-in password works only from the server's own machine.")
        user = await self._database.run(users.get, name) if _NAME.fullmatch(name) else None
        async with self._turn_to_hash():
            self._failures.check(who)  # again, for the guesses that were in line together
            if not await _matches(user, password):
                self._failures.add(who)
                raise Unauthorized("Wrong username or password.")
        return await self._issue_token(name)

    async def _issue_token(self, name: str) -> str:
        token = f"tp-{secrets.token_urlsafe(32)}"
        expires = clock.now(self._settings.token_seconds)
        await self._database.transact(users.add_token, name, _digest(token), expires)
        return token

    async def identify(self, token: str) -> Caller:
        if (now := time.monotonic()) > self._sessions_expire:
            self._sessions, self._sessions_expire = {}, now + TOKEN_CACHE_SECONDS
        sessions, digest = self._sessions, _digest(token)  # a slow answer fills a retired cache
        session = sessions.get(digest) or await self._database.run(users.session, digest)
        if session is None or session.expires < clock.now():
            raise Unauthorized("The token is wrong or has expired.")
        sessions[digest] = session
        return Caller(session.name, session.admin)

    async def logout(self, token: str) -> None:
        await self._database.transact(users.revoke_token, _digest(token))
        self._sessions_expire = 0
        # By the time that this is acknowledged, no replica's cache can still know the token.
        await asyncio.sleep(TOKEN_CACHE_SECONDS)
