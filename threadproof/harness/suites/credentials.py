"""The account routes, and callers of each kind."""

import secrets
from dataclasses import dataclass

from threadproof.harness.check import Check
from threadproof.harness.client import Reply, User
from threadproof.harness.fetch import origin_of
from threadproof.harness.verdicts import NotObservable, expect


@dataclass
class Password:
    username: str
    password: str


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def path_to(check: Check, route: str) -> str:
    """From the origin. A route that the target does not place is beside the login."""
    login = check.target.login
    if login is None:
        return check.deployment.url.removeprefix(origin_of(check.deployment.url)) + f"/{route}"
    placed = login.path if route == "login" else getattr(login, f"{route}_path", None)
    return placed or f"{login.path.rpartition('/')[0]}/{route}"


def at_origin(check: Check, name: str, headers: dict[str, str] | None = None) -> User:
    """A caller for the paths that `path_to` gives."""
    return check.user(name, headers or {}, origin_of(check.deployment.url))


async def submit(
    check: Check, route: str, given: Password, headers: dict[str, str] | None = None
) -> Reply:
    """Log in or register, as the target's [login] says."""
    visitor, login = at_origin(check, "visitor", headers), check.target.login
    check.deployment.keep_secret(given.password)
    if login and (login.encoding != "json" or login.csrf_path):
        raise NotObservable("this needs a login that takes JSON")
    names = (login.username_field, login.password_field) if login else ("username", "password")
    body = dict(zip(names, (given.username, given.password), strict=True))
    reply = await visitor.send(
        "POST", path_to(check, route), (login.extra_fields if login else {}) | body
    )
    check.deployment.keep_secret(*(cookie.value or "" for cookie in visitor.http.cookies.jar))
    if reply.succeeded and "json" in reply.headers.get("content-type", ""):
        check.deployment.keep_secret(str(reply.object().get("token", "")))
    return reply


def unthrottled(reply: Reply) -> Reply:
    if reply.status == 429:
        raise NotObservable(f"the server limits the rate of {reply.route}")
    return reply


def token_in(check: Check, reply: Reply) -> str:
    token = unthrottled(reply).ok().object()["token"]
    expect(token and isinstance(token, str), "a token that is a string", token)
    check.deployment.keep_secret(token)
    return str(token)


def known_password(check: Check) -> Password:
    account = check.deployment.users[0]
    if account.username is None or account.password is None:
        raise NotObservable("this needs a user with a username and a password")
    return Password(account.username, account.password)


def made_up_password() -> Password:
    return Password(f"threadproof-{secrets.token_hex(6)}", f"Aa1-{secrets.token_hex(10)}")


def may_register(check: Check) -> bool:
    """An account can't be removed again, so one is made only where the target file says so."""
    return bool(check.target.login and check.target.login.register_path)


async def spare_password(check: Check) -> Password:
    """A new account's where that is allowed, so that no lock-out can reach a real user."""
    if not may_register(check):
        return known_password(check)
    made = made_up_password()
    reply = unthrottled(await submit(check, "register", made))
    return known_password(check) if reply.refused else made


def token_of_account(check: Check, position: int) -> str:
    headers = check.account(position, "account").http.headers
    token: str = headers.get("authorization", "").partition(" ")[2] or headers.get("x-api-key", "")
    if not token:
        raise NotObservable("this needs users who sign in with a token")
    return token


async def guest_token(check: Check) -> str:
    return token_in(
        check, await at_origin(check, "visitor").request("POST", path_to(check, "guest"))
    )


async def token_guest(check: Check, name: str = "guest") -> User:
    return check.user(name, bearer(await guest_token(check)))


async def cookie_guest(check: Check, name: str = "visitor", **headers: str) -> User:
    """A caller with no credential, after its first contact."""
    guest = check.user(name, headers)
    await guest.search()
    check.deployment.keep_secret(*(cookie.value or "" for cookie in guest.http.cookies.jar))
    return guest
